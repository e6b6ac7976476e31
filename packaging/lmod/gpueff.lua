-- Copy this to PREFIX/modulefiles/gpueff/VERSION.lua; docs/packages.md has the recipe.
local prefix = myFileName():match("^(.*)/modulefiles/gpueff/")

whatis("Description: How much of its GPUs a Slurm job used, and what to request next time")
help("Run `gpueff` for your recent GPU jobs, `gpueff JOBID` for one, or `gpueff --help`.")

-- Not the environment's bin, whose python would hide the user's own.
prepend_path("PATH", pathJoin(prefix, "bin"))
