"""What gpueff knows about a run, and the formats in which that is kept."""
