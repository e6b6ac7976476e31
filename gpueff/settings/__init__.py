"""Reads gpueff.toml."""
