"""Slurm's releases by name, such as "22.05". Names in this form compare as text."""

import re

from slurm_hooks.config.recording import Slurm
from slurm_hooks.slurm.command import release as release


def slurm_release(slurm: Slurm) -> str:
    return "{}.{:02}".format(*release(slurm))


def release_in(text: str) -> str | None:
    match = re.search(r"(\d\d)\.(\d\d?)\b", text, re.ASCII)
    return f"{match[1]}.{int(match[2]):02}" if match else None
