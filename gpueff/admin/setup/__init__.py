"""Installs gpueff on a host, beside the hooks that the site has."""
