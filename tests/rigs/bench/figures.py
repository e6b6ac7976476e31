"""A benchmark's results, and their table."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from tests.rigs.bench.bench import PEERS
from tests.rigs.lab.cluster import slurm_version, why_no_lab

HEADINGS = ("What", "gpueff", "Beside it", "Ratio", "Limit")


@dataclass
class Figure:
    """A limit applies to the ratio where there is a rival, else to the value."""

    what: str
    value: float
    unit: str
    rival: str = ""
    rival_value: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def ratio(self):
        return self.value / self.rival_value if self.rival else None

    @property
    def holds(self):
        if self.at_most is None:
            return None
        return (self.ratio if self.rival else self.value) <= self.at_most

    def cells(self):
        rival = self.rival and f"{self.rival}: {number(self.rival_value)} {self.unit}"
        limit = f"{self.at_most:,g}" if self.at_most else ""
        return (
            self.what,
            f"{number(self.value)} {self.unit}",
            "; ".join(filter(None, (rival, self.note))),
            f"{self.ratio:.2f}" if self.rival else "",
            f"{limit}, **missed**" if self.holds is False else limit,
        )


def number(value):
    """About three digits."""
    return f"{value:,.{0 if value >= 100 or isinstance(value, int) else 1 if value >= 10 else 2}f}"


def report(figures, loads):
    rows = [HEADINGS, ["---"] * len(HEADINGS), *(figure.cells() for figure in figures)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{_machine(loads)}\n"


def _machine(loads):
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    software = [f"Python {platform.python_version()}", *(p.replace("==", " ") for p in PEERS)]
    if not why_no_lab():
        software.insert(1, "Slurm {}.{:02}".format(*slurm_version()))
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"load average {min(loads):.1f} to {max(loads):.1f}.\n{', '.join(software)}."
    )
