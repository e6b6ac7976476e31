"""`gpueff run`: a command, with a recorder beside it."""
