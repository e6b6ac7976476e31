"""The one reader of `show config`: the settings that slurmctld or slurmdbd runs with now."""

import re
from dataclasses import dataclass

from gpueff.settings.recording import Slurm
from gpueff.slurm.command import run
from gpueff.slurm.conf_files import Line

_SETTING = re.compile(r"^(\w+)(?:\[\d+\])? *= *(.*?) *$", re.MULTILINE)
_STAMP = re.compile(r"Configuration data as of (\d+)$", re.MULTILINE)


@dataclass
class ShownConfig:
    lines: list[Line]  # One for each setting that has a value; Prolog and others can repeat.
    time: int | None  # By the daemon's clock.

    @property
    def settings(self) -> Line:
        """The last value of each key."""
        return {key: value for line in self.lines for key, value in line.items()}


def show_config(slurm: Slurm, program: str = "scontrol", *options: str) -> ShownConfig:
    """slurmctld's settings or, if the program is sacctmgr, slurmdbd's."""
    text = run(slurm, program, *options, "show", "config")
    lines = [{key.lower(): value} for key, value in _SETTING.findall(text) if value != "(null)"]
    stamp = _STAMP.match(text)
    return ShownConfig(lines, int(stamp[1]) if stamp else None)


def is_sacctmgrs_own(settings: Line) -> bool:
    """Whether sacctmgr showed its own values as slurmdbd's, as that of 26.05 does."""
    return "slurmdbd" in settings.get("storagetype", "")
