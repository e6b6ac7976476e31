"""Runs commands in turn, so that a change in the machine's load meets them all alike."""

import json
import subprocess
import sys
from dataclasses import dataclass

from tests.rigs.bench.bench import PROBES
from tests.rigs.bench.figures import Figure, number
from tests.rigs.lab.sandbox import LabError


@dataclass
class Timing:
    best_s: float
    cpu_s: float  # The least of any round, with the children that it waited for.
    peak_mib: float
    output: str  # The start of the last round's.

    def beside(self, what, name, rival, limit=None):
        note = f"CPU: {number(1000 * self.cpu_s)} and {number(1000 * rival.cpu_s)} ms"
        return Figure(what, 1000 * self.best_s, "ms", name, 1000 * rival.best_s, limit, note=note)


def time_in_turn(commands, rounds, lab=None, **where):
    """`commands` has an argument list, or that and variables to set, under each name."""
    steps = [(name, *c) if isinstance(c, tuple) else (name, c, {}) for name, c in commands.items()]
    probe = [lab.python if lab else sys.executable, "-I", PROBES / "timer.py"]
    done = subprocess.run(
        lab.argv(probe, **where) if lab else probe,
        input=json.dumps([steps, rounds], default=str),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise LabError(done.stderr)
    return {
        name: _timing(*zip(*runs, strict=True)) for name, runs in json.loads(done.stdout).items()
    }


def slowest(what, times_s, most_s):
    """One figure for several times, with each by its name beside it."""
    note = ", ".join(f"{name}: {number(time_s)} s" for name, time_s in times_s.items())
    return Figure(what, max(times_s.values()), "s", at_most=most_s, note=note)


def _timing(walls_s, cpus_s, peaks_kib, outputs):
    return Timing(min(walls_s), min(cpus_s), max(peaks_kib) / 1024, outputs[-1])
