"""The gateway to NVML, and which GPUs and processes belong to a job."""
