"""Which release of Slurm this is: in numbers, or by name."""

import re

from gpueff.settings.recording import Slurm
from gpueff.slurm.command import SlurmError, run


def release(slurm: Slurm) -> tuple[int, ...]:
    """Such as (22, 5, 8). No daemon is asked."""
    answer = run(slurm, "sacct", "--version")
    if match := re.search(r"(\d+)\.(\d+)\.(\d+)", answer):
        return tuple(map(int, match.groups()))
    raise SlurmError(f"Slurm's sacct names no release: {answer!r:.60}")


def slurm_release(slurm: Slurm) -> str:
    """Such as "22.05". Names in this form compare as text."""
    return "{}.{:02}".format(*release(slurm))


def release_in(text: str) -> str | None:
    """The name of the release that a version string belongs to."""
    match = re.search(r"(\d\d)\.(\d\d?)\b", text, re.ASCII)
    return f"{match[1]}.{int(match[2]):02}" if match else None
