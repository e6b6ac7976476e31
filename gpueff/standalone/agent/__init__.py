"""The part of `gpueff watch` that reads GPUs, on each of the job's nodes."""
