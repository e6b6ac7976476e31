"""Questions on GPM, power and the cost of calls. Each yields lines of text."""

import sys
import time
from collections import defaultdict
from statistics import median

import pynvml

from gpueff.model.record import NodeRecord
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import SteadyClock
from gpueff.slurm_hooks.recorder.recording import Recording
from tests.rigs.check_gpu.driver import attempt

POLLS = 20
POINTS = 5
COLUMNS = ("util %", "any work", "SM", "tensor", "DRAM", "power W", "energy W")


def shown(value, form):
    return "-" if value is None else format(value, form)


def at_rest(driver):
    reasons = attempt(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, driver.card)
    yield f"Throttle reasons: {shown(reasons, '#x')}"


def gpm_scale(driver, load, seconds):
    with driver.gpm() as activity:
        start_s = time.monotonic()
        busy_s = load.play(seconds, 0.25, 0.25).busy_s
        true_pct = 100 * busy_s / (time.monotonic() - start_s)
    if not activity:
        yield "GPM: this GPU or driver has none"
        return
    figures = ", ".join(f"{name} {value:.1f}" for name, value in activity.items())
    yield f"GPM's scale: at a true {true_pct:.1f}% it gives {figures}"


def signals(driver, load, seconds):
    """A table of what tells a tiny kernel that never ends from rest and from real work."""
    yield f"{'load':<18}" + "".join(f"{title:>10}" for title in COLUMNS)
    for name, playing in (
        ("no kernel", load.playing(seconds, 0, seconds)),
        ("one thread", load.spinning(seconds, 1)),
        ("matrix products", load.playing(seconds)),
    ):
        with playing:
            time.sleep(0.4 * seconds)  # Power is a mean over up to a second.
            figures = read_signals(driver, 0.4 * seconds)
        yield f"{name:<18}" + "".join(f"{shown(figures.get(key), '.1f'):>10}" for key in COLUMNS)
    limit_mw = attempt(pynvml.nvmlDeviceGetEnforcedPowerLimit, driver.card)
    yield f"Power limit: {shown(limit_mw and limit_mw / 1000, '.0f')} W"


def read_signals(driver, seconds):
    """The figures of COLUMNS that the GPU has, over some seconds."""
    points = defaultdict(list)
    start_s, start_mj = (
        time.monotonic(),
        attempt(pynvml.nvmlDeviceGetTotalEnergyConsumption, driver.card),
    )
    with driver.gpm() as figures:
        for _ in range(POINTS):
            time.sleep(seconds / POINTS)
            if rates := attempt(pynvml.nvmlDeviceGetUtilizationRates, driver.handle):
                points["util %"].append(rates.gpu)
            if power_mw := attempt(pynvml.nvmlDeviceGetPowerUsage, driver.card):
                points["power W"].append(power_mw / 1000)
    if start_mj is not None:
        joules = (pynvml.nvmlDeviceGetTotalEnergyConsumption(driver.card) - start_mj) / 1000
        figures["energy W"] = joules / (time.monotonic() - start_s)
    return figures | {name: median(values) for name, values in points.items()}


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
