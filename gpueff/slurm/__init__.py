"""The gateway to Slurm: its commands and its configuration files."""
