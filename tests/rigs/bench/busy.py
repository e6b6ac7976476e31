"""An array of 20,000 tasks, and a user with 20,000 jobs: report, list and workloads."""

from tests.rigs.bench.figures import Figure
from tests.rigs.bench.timing import time_in_turn
from tests.rigs.busy_user import FIRST_ID, USER, BusySite, many_runs

RUNS, MOST_S, MOST_MIB = 20_000, 2, 100


def measure(bench):
    for is_array, what in ((True, f"An array of {RUNS:,} tasks"), (False, f"{RUNS:,} jobs")):
        site = BusySite(bench.scratch / f"busy-{is_array}")
        site.store(many_runs(RUNS, is_array))
        words = {"report": [FIRST_ID]} if is_array else {}
        words |= {"list": ["-u", USER], "workloads": ["workloads", "-u", USER]}
        commands = {
            name: [bench.gpueff, *map(str, each), "--config", site.config]
            for name, each in words.items()
        }
        first = next(iter(commands))
        (unaided,) = time_in_turn({first: commands[first]}, 1).values()
        site.renew()
        timings = time_in_turn(commands, 3)
        if timings[first].output != unaided.output or "train" not in unaided.output:
            raise RuntimeError(f"the reports differ:\n{unaided.output}\n{timings[first].output}")
        for name, timing in timings.items():
            slow = f"from the records alone: {unaided.cpu_s:.1f} s and {unaided.peak_mib:.0f} MiB"
            note = slow if name == first else ""
            yield Figure(f"{what}, {name}: CPU", timing.cpu_s, "s", at_most=MOST_S, note=note)
            yield Figure(f"{what}, {name}: peak memory", timing.peak_mib, "MiB", at_most=MOST_MIB)
