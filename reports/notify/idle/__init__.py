"""Running jobs whose GPUs sit idle: finding them, warning, and cancelling."""
