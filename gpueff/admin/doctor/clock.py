"""Checks that hosts agree with Slurm's controller on the time."""

import os
import time
from collections.abc import Iterator

from gpueff.admin.doctor.diagnosis import Diagnosis, warning
from gpueff.admin.doctor.host import Host
from gpueff.base.units import counted
from gpueff.model.window import clock_offset_s
from gpueff.slurm.command import SlurmError
from gpueff.slurm.shown_config import show_config
from gpueff.store.database import StoreError, open_database
from gpueff.store.runs import select_runs

_TOLERATED_S = 5
_RECENT_S = 3 * 86400
_RUNS_READ = 2000
_NODES_SHOWN = 10
_CURE = (
    "Have chrony or another NTP client keep it. Until then, the last seconds of a run can go "
    "unmeasured there."
)


def check_own_clock(host: Host) -> Iterator[Diagnosis]:
    if host.slurm_problem:
        return
    asked = time.time()
    try:
        stamp = show_config(host.settings.slurm).time
    except SlurmError:
        return  # Another check says so.
    if stamp is not None:
        # The controller read its clock at some moment of the call.
        offset_s = min(max(stamp, asked), time.time()) - stamp
        if abs(offset_s) > _TOLERATED_S:
            yield warning(f"This host's clock is {_described(offset_s)} slurmctld's.", _CURE)


def check_nodes_clocks(host: Host) -> Iterator[Diagnosis]:
    path = host.settings.paths.database
    if not host.is_collector or not os.access(path, os.R_OK):
        return
    latest_s: dict[str, float] = {}
    try:
        with open_database(path) as db:
            recent = "end > ? ORDER BY end DESC LIMIT ?"
            for _, stored in select_runs(db, recent, (time.time() - _RECENT_S, _RUNS_READ)):
                for record in stored.records:
                    latest_s.setdefault(record.node, clock_offset_s(stored.job, record))
    except StoreError:
        return  # Another check says so.
    skewed = sorted((node, s) for node, s in latest_s.items() if abs(s) > _TOLERATED_S)
    if skewed:
        yield warning(
            f"The latest records show a wrong clock on {counted(len(skewed), 'node')}.",
            _CURE,
            *(f"{node}: about {_described(s)} slurmctld's" for node, s in skewed[:_NODES_SHOWN]),
        )


def _described(offset_s: float) -> str:
    return f"{abs(offset_s):.0f} s {'ahead of' if offset_s > 0 else 'behind'}"
