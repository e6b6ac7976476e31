"""Tells every Slurm GPU job how much of its GPUs it used. All modules but `hook` are internal."""

__version__ = "0.2.0"
