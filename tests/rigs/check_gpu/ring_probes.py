"""Questions on the driver's ring of samples, and on use per process. Each yields lines of text."""

import contextlib
import functools
import time
from itertools import pairwise
from statistics import median

import pynvml

from tests.rigs.check_gpu.driver import samples

LAG_S = 0.5  # The ring lags behind the work.
LONGEST_S = 4  # Twice this still fits in the ring.
HOLE_STEPS = 1.5
TRIES = 5
# A share that rounds to 1% and truncates to 0, and one that shows whether the truth can be trusted.
FAINT_SHARE, REFERENCE_SHARE = 0.0075, 0.1025
PER_PROCESS_CALLS = ("nvmlDeviceGetProcessUtilization", "nvmlDeviceGetProcessesUtilizationInfo")


def needs_ring(probe):
    """The probe, or one line where the ring's call fails."""

    @functools.wraps(probe)
    def guarded(*arguments):
        try:
            yield from probe(*arguments)
        except pynvml.NVMLError as error:
            yield f"Ring: none ({error}, NVML error {error.value})"

    return guarded


def steps_s(entries):
    return [(after - before) / 1e6 for (before, _), (after, _) in pairwise(entries)]


@needs_ring
def idle_ring(driver, seconds):
    values = [percent for _, percent in driver.follow_ring(driver.cursor(), seconds)]
    highest = f", the highest {max(values)}%" if values else ""
    yield f"Ring when idle: {len(values)} new entries in {seconds:g} s{highest}"


@needs_ring
def busy_ring(driver, cursor, seconds):
    """For a GPU that works without a pause, from soon after the cursor until `seconds` from now."""
    followed, entries = driver.follow_ring(cursor, seconds), driver.ring()
    clocks = {"wall clock": time.time(), "monotonic clock": time.monotonic()}
    if len(entries) < 2:
        yield f"Ring when busy: {len(entries)} entries"
        return
    steps = steps_s(entries)
    yield f"Ring's span: {len(entries)} entries over {sum(steps):.1f} s"
    extremes = f"{1000 * min(steps):.0f} to {1000 * max(steps):.0f}"
    yield f"Ring's steps: {1000 * median(steps):.0f} ms at the median, {extremes}"
    newest_s = entries[-1][0] / 1e6
    lags = (f"{newest_s - now_s:+.2f} s from the {name}" for name, now_s in clocks.items())
    yield f"Ring's clock: the newest entry is {', '.join(lags)}"
    yield f"Holes under load: {holes(followed, median(steps))}"


def holes(entries, step_s):
    """Words for the long steps after the first busy entry."""
    first = next((index for index, (_, percent) in enumerate(entries) if percent), len(entries))
    steps = steps_s(entries[first:])
    if not steps:
        return "unclear, since the ring shows no work"
    missing = [step - step_s for step in steps if step > HOLE_STEPS * step_s]
    if not missing:
        return f"none in {sum(steps):.1f} s"
    return f"{len(missing)}, which leave out {sum(missing):.1f} s of {sum(steps):.1f}"


@needs_ring
def duty_cycles(driver, load, seconds):
    """The ring's means under short kernels at an even pace, and whether it rounds or truncates."""
    seconds, ratios, step_s = min(seconds, LONGEST_S), {}, 0
    for share in (REFERENCE_SHARE, FAINT_SHARE):
        cursor = driver.cursor()
        true_pct = 100 * load.spin(seconds, share).busy_s / seconds
        entries = driver.follow_ring(cursor, LAG_S)
        step_s = step_s or median(steps_s(entries) or [0])
        # A sum, so that idle entries at either end change nothing.
        ring_pct = step_s * sum(percent for _, percent in entries) / seconds
        ratios[share] = ring_pct / true_pct
        yield f"Ring's mean at a true {true_pct:.2f}%: {ring_pct:.2f}%"
    yield f"Fractions of a percent: {rounding(ratios[REFERENCE_SHARE], ratios[FAINT_SHARE])}"


def rounding(reference, faint):
    """A word for the ring's mean over the truth, at the two shares."""
    if not 0.85 < reference < 1.15:
        return "unclear, since the ring is far from the truth at the larger share"
    if faint < 0.3:
        return "truncated"
    return "rounded" if faint > 0.8 else "unclear"


@needs_ring
def use_per_process(driver, loads, seconds):
    """The loads work and then rest as long, which shows whether a mean covers the rest too."""
    seconds, cursor = min(seconds, LONGEST_S), driver.cursor()
    with contextlib.ExitStack() as stack:
        for load in loads:
            stack.enter_context(load.playing(seconds, 0.05, 0.05))
    calls = {name: getattr(pynvml, name) for name in PER_PROCESS_CALLS if hasattr(pynvml, name)}
    clocks = {name: answer(process_clock, driver, call) for name, call in calls.items()}
    time.sleep(seconds)
    for name, call in calls.items():
        yield f"{name}:"
        yield f"  Clock: {clocks[name]}"
        yield f"  Sum: {answer(process_sum, driver, call, cursor)}"


def answer(question, *arguments):
    try:
        return question(*arguments)
    except pynvml.NVMLError as error:
        return f"none ({error}, NVML error {error.value})"


def process_clock(driver, call):
    found = [sample.timeStamp for sample in samples(call, driver.handle, 0) if sample.pid]
    if not found:
        return "no samples"
    ring_s, wall_s = (max(found) - driver.cursor()) / 1e6, max(found) / 1e6 - time.time()
    return f"the newest is {ring_s:+.2f} s from the ring's, {wall_s:+.2f} s from the wall clock"


def process_sum(driver, call, cursor):
    for _ in range(TRIES):  # Both answers must cover the same entries.
        entries = driver.ring(cursor)
        found = [sample for sample in samples(call, driver.handle, cursor) if sample.pid]
        if entries == driver.ring(cursor):
            break
    values = [percent for _, percent in entries]
    if not values:
        return "the ring has no entries to compare with"
    pids, total_pct = len({sample.pid for sample in found}), sum(sample.smUtil for sample in found)
    if len(found) > pids:  # Then each sample stands for one entry of the ring.
        total_pct /= len(values)
    counts = f"{len(found)} samples of {pids} processes"
    return f"{total_pct:.1f}% against the card's {sum(values) / len(values):.1f}%, in {counts}"
