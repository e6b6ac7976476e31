"""`gpueff log`: a run, read from a log of nvidia-smi."""
