"""What runs on a compute node. It is imported as `gpueff.slurm_hooks`."""
