"""Runs made without Slurm: from a log of nvidia-smi, or by recording a command."""
