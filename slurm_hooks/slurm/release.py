"""Which release of Slurm this host has."""

import re

from slurm_hooks.config.recording import Slurm
from slurm_hooks.slurm.command import SlurmError, run


def release_in(text: str) -> str | None:
    """Such as "22.05". Releases in this form compare as text."""
    match = re.search(r"(\d\d)\.(\d\d?)\b", text, re.ASCII)
    return f"{match[1]}.{int(match[2]):02}" if match else None


def slurm_release(slurm: Slurm) -> str:
    release = release_in(run(slurm, "sacctmgr", "--version"))
    if release is None:
        raise SlurmError("Slurm's sacctmgr does not say which release it is")
    return release
