"""Questions put to NVML itself. Each yields lines of text."""

import sys
import time
from collections import defaultdict
from itertools import pairwise
from statistics import median

import pynvml

from slurm_hooks.gpu.owners import Owner
from slurm_hooks.gpu.readings import SteadyClock
from slurm_hooks.measure.recording import Recording
from slurm_hooks.records.node import NodeRecord

POLLS = 20


def idle_ring(gpu, seconds):
    if gpu.drain_ring() is None:
        yield no_ring(gpu)
        return
    time.sleep(seconds)
    values = [percent for _, percent in gpu.drain_ring() or ()]
    highest = f", the highest {max(values)}%" if values else ""
    yield f"Ring when idle: {len(values)} new entries in {seconds:g} s{highest}"


def no_ring(gpu):
    return f"Ring: none ({gpu.unmeasured.get('ring', 'the call fails')})"


def busy_ring(gpu):
    """For a GPU whose ring has not been read yet, and that has worked for a while."""
    entries = gpu.drain_ring()
    clocks = {"wall clock": time.time(), "monotonic clock": time.monotonic()}
    if entries is None or len(entries) < 2:
        yield no_ring(gpu) if entries is None else f"Ring when busy: {len(entries)} entries"
        return
    stamps_s = [stamp / 1e6 for stamp, _ in entries]
    steps_ms = [1000 * (after - before) for before, after in pairwise(stamps_s)]
    yield f"Ring's span: {len(entries)} entries over {stamps_s[-1] - stamps_s[0]:.1f} s"
    extremes = f"{min(steps_ms):.0f} to {max(steps_ms):.0f}"
    yield f"Ring's steps: {median(steps_ms):.0f} ms at the median, {extremes}"
    lags = (f"{stamps_s[-1] - now_s:+.2f} s from the {name}" for name, now_s in clocks.items())
    yield f"Ring's clock: the newest entry is {', '.join(lags)}"


def gpm_scale(gpu, load, seconds):
    gpu.read()
    start_s = time.monotonic()
    busy_s = load.play(seconds, 0.25, 0.25).busy_s
    activity, true_pct = gpu.read().activity, 100 * busy_s / (time.monotonic() - start_s)
    if activity is None:
        yield "GPM: this GPU or driver has none"
        return
    figures = ", ".join(f"{name[:-4]} {value}" for name, value in vars(activity).items())
    yield f"GPM's scale: at a true {true_pct:.1f}% it gives {figures}"


def latencies(gpu, seconds):
    """Of the calls that the recorder makes, as it makes them."""
    times_ms, began_s = defaultdict(list), {}

    def observe(frame, event, _):
        if frame.f_globals is not vars(pynvml) or frame.f_back.f_globals is vars(pynvml):
            return
        name = frame.f_code.co_name
        if event == "call":
            began_s[name] = time.perf_counter()
        elif event == "return" and name.startswith("nvml"):
            times_ms[name].append(1000 * (time.perf_counter() - began_s[name]))

    clock = SteadyClock(time.monotonic())
    record = NodeRecord("", 0, "", 0, 0)
    recording = Recording(record, [gpu], clock, lambda _: Owner.THIS_JOB, shareable=True)
    for _ in range(POLLS):
        time.sleep(max(0.11, seconds / POLLS))  # GPM needs its samples 100 ms apart.
        sys.setprofile(observe)
        try:
            recording.poll()
        finally:
            sys.setprofile(None)
    yield f"{'call':<48}{'times':>6}{'median ms':>11}{'worst ms':>10}"
    for name, each in sorted(times_ms.items()):
        yield f"{name:<48}{len(each):>6}{median(each):>11.3f}{max(each):>10.3f}"
    yield f"All calls of one poll: {sum(map(sum, times_ms.values())) / POLLS:.2f} ms"
    for counter, reason in gpu.unmeasured.items():
        yield f"No {counter}: {reason}"
