"""What must go with advised options, so that sbatch takes them and the job keeps its RAM."""

import math
from collections.abc import Sequence

# sbatch refuses each option beside these, or they would undo it.
_REPLACED = {
    "--gres": ("--gres", "--gpus", "--gpus-per-*"),
    "--nodes": ("--ntasks", "--nodelist"),
    "--cpus-per-task": ("--cpus-per-gpu",),
    "--mem": ("--mem-per-*",),
}


def replacing(options: Sequence[str], also: Sequence[str] = ()) -> str:
    """The sentence that names the old options to remove; empty if there are none."""
    names = [option.partition("=")[0] for option in options]
    old = [*(each for name in names for each in _REPLACED.get(name, ())), *also]
    if not (options and old):
        return ""
    listed = f"{', '.join(old[:-1])} or {old[-1]}" if len(old) > 1 else old[0]
    return f"The options below replace any {listed}."


def mem_option(mib: float) -> str:
    return f"--mem={mib / 1024:.0f}G" if mib % 1024 == 0 else f"--mem={math.ceil(mib)}M"
