"""`make check-gpu`: tries the recorder on a real GPU. docs/real-gpu.md explains it."""
