"""What tests and benchmarks run on: the lab, the stand-in for NVML, and their kin."""
