"""Finds a job's GPUs, and reads them through NVML."""
