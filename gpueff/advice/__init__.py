"""What a run's figures mean, and what to request next time."""
