"""The settings, one module per area, and how gpueff.toml is found and read."""
