"""Jobs, records, runs, GPU-hours and voids, and their formats."""
