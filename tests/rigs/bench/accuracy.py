"""The error of mean utilization, beside that of the usual ways to measure it."""

import os
import random
import sys
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from gpueff.standalone.log.files import file_lines
from gpueff.standalone.log.formats import read_samples
from gpueff.standalone.log.samples import LogOptions, Notes
from gpueff.standalone.log.stamps import Stamps
from tests.rigs.bench.fast_clock import record_fast
from tests.rigs.bench.figures import Figure
from tests.rigs.lab.install import CHECKOUT
from tests.rigs.standin import A100, Machine, Row

TRACES = CHECKOUT.parent / "shared" / "traces"
COLUMNS = ["timestamp", "utilization.gpu", "-", "memory.used", "-", "-", "power.draw"]
SAMPLER_S = 30
BURSTY_S = 600  # The shortest job that gets advice.


class Errors(NamedTuple):
    ours: float
    without_ring: float
    sampler: float
    peak: float


def measure(bench):
    kinds = {"bursty loads": _bursty_loads()}
    if TRACES.is_dir():
        paths = (path for path in TRACES.iterdir() if path.suffix in (".csv", ".log", ".dmon"))
        kinds["real logs"] = {path.stem: _trace(path) for path in sorted(paths)}
    else:
        print(f"  {TRACES} is absent, so no trace is replayed", file=sys.stderr)
    for kind, loads in kinds.items():
        errors = [_errors(bench, name, *load) for name, load in loads.items()]
        worst = Errors(*map(max, zip(*errors, strict=True)))
        what = f"Largest error over {len(loads)} {kind}"
        note = f"{SAMPLER_S} s sampler: {worst.sampler:.1f}; peak: {worst.peak:.1f}"
        yield Figure(what, worst.ours, "points", at_most=1, note=note)
        yield Figure("The same without a sample ring", worst.without_ring, "points", at_most=1)


def _errors(bench, name, rows, seconds):
    machine = Machine(bench.scratch / "accuracy", [A100(), A100()])
    machine.fail("nvmlDeviceGetSamples", device=1)
    start_s = machine.replay(0, rows, seconds=seconds, pid=os.getpid()).start_s
    machine.replay(1, rows, seconds=seconds, pid=os.getpid(), start=start_s)
    means, points = record_fast(bench, "replay", machine, start_s, seconds)
    truth = machine.truth(0, start_s, start_s + seconds).util_pct
    polled = means.pop("poll")
    (mean,) = means.values()
    rivals = (_sampler_error(points, method, truth) for method in (fmean, max))
    errors = Errors(abs(mean - truth), abs(polled - truth), *rivals)
    print(f"  {name}, at {truth:.1f}%: {errors.ours:.2f} points", file=sys.stderr)
    return errors


def _sampler_error(points, method, truth):
    """Its mean over the seconds at which the sampler may have started."""
    return fmean(abs(method(points[first::SAMPLER_S]) - truth) for first in range(SAMPLER_S))


def _bursty_loads():
    chance = random.Random(1)
    requests = [(chance.uniform(0.05, 2), chance.expovariate(1 / 8)) for _ in range(100)]
    bursts = {
        "0.5 s of work every 5 s": [(0.5, 4.5)],
        "3 s of work every 30 s": [(3, 27)],
        "50 ms of work every second": [(0.05, 0.95)],
        "random requests": requests,
    }
    return {
        name: ([row for on_s, off_s in turns for row in (Row(off_s), Row(on_s, 100))], BURSTY_S)
        for name, turns in bursts.items()
    }


def _trace(path):
    """Each sample stands for the time before it. dmon has no times, and polls each second."""
    options, stamps = LogOptions(COLUMNS if "noheader" in path.name else None), Stamps()
    samples, _ = read_samples(file_lines(str(path)), options, Notes())
    timed = [
        (stamps.seconds(sample.stamp) if sample.stamp else second, sample)
        for second, sample in enumerate(samples)
    ]
    rows = [
        Row(at_s - before_s, sample.util_pct, sample.mem_mib or 0)
        for (before_s, _), (at_s, sample) in pairwise(timed)
    ]
    return rows, sum(row.seconds for row in rows)
