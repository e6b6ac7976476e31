"""The ways of telling: a folder for each. It is imported as `gpueff.reports`."""
