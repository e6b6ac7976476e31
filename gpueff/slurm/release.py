"""Slurm's releases, and the one table of how they differ. No other file compares versions."""

import re
from typing import NamedTuple

from gpueff.settings.recording import Slurm
from gpueff.slurm.command import SlurmError, run


class Release(NamedTuple):
    year: int
    month: int
    patch: int = 0

    @property
    def name(self) -> str:
        """Such as "22.05". A plugin or pyslurm that is built for it works with all its patches."""
        return f"{self.year}.{self.month:02}"


class Quirk(NamedTuple):
    """A behaviour that Slurm has from one release on."""

    since: Release

    def applies_to(self, release: Release | None) -> bool:
        """Whether the release is known to have it. Where a wrong "no" harms, test for None."""
        return release is not None and release >= self.since


KEEPS_COMMENT_CASE = Quirk(Release(23, 2))  # Before, sacctmgr writes a comment in lower case.
ALLOWS_SUBACCOUNTS = Quirk(Release(23, 2))  # AllowAccounts covers the accounts below, too.
GATHERS_GPU_PEAKS = Quirk(Release(23, 2))  # Accounting has gres/gpuutil and gres/gpumem.
SOUND_GPU_PEAKS = Quirk(Release(23, 2, 6))  # Before, jobacct_gather/cgroup gets them wrong.
SLICES_COME_LAST = Quirk(Release(23, 2, 7))  # Before, a slice ranks by its place on its card.
LAUNCHER_STEPS = Quirk(Release(23, 11))  # srun has --external-launcher.
SHIPS_PROLOG = Quirk(Release(23, 11))  # A configless cluster sends Prolog and Epilog to its nodes.
SEVERAL_PROLOGS = Quirk(Release(24, 5))  # slurm.conf may repeat Prolog and Epilog.
COUNTS_EMPTY_MIG_CARDS = Quirk(Release(24, 11))  # A card in MIG mode without instances is a GPU.
SHIPS_TASK_EPILOG = Quirk(Release(25, 11))  # A configless cluster sends TaskEpilog, too.
PROLOG_GETS_UUIDS = Quirk(Release(25, 11))  # Of GPUs that AutoDetect=nvml found.


def parse_release(text: str) -> Release | None:
    """The release that a text such as "slurm-wlm 22.05.8" names, if any."""
    match = re.search(r"(\d\d)\.(\d\d?)\b(?:\.(\d+))?", text, re.ASCII)
    return Release(*map(int, match.groups("0"))) if match else None


def installed_release(slurm: Slurm) -> Release:
    """The release of this host's commands, or SlurmError. No daemon is asked."""
    answer = run(slurm, "sacct", "--version")
    if found := parse_release(answer):
        return found
    raise SlurmError(f"Slurm's sacct names no release: {answer!r:.60}")


def known_release(slurm: Slurm) -> Release | None:
    """The installed release, or None if Slurm's commands do not tell it."""
    try:
        return installed_release(slurm)
    except SlurmError:
        return None
