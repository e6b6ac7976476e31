"""Simulated GPUs, jobs and a site, for trying gpueff without any."""
