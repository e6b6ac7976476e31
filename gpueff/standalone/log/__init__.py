"""`gpueff log`: a run, read from a log of nvidia-smi.

Damage costs only its own rows.
Times without a zone are local, so the start of summer time is a hole.
A log that would read in two ways is refused, and all that is assumed goes into the notes.
"""
