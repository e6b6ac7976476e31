"""Installs gpueff on a host, and checks the installation."""
