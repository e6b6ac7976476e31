"""`gpueff record`: a job records itself, as its user, with no hook."""
