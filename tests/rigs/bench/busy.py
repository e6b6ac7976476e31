"""An array of 20,000 tasks, and a user with 20,000 jobs: report, list and workloads."""

from tests.rigs.bench.figures import Figure, number
from tests.rigs.bench.timing import slowest, time_in_turn
from tests.rigs.busy_user import FIRST_ID, USER

RUNS, MOST_S, MOST_MIB = 20_000, 2, 100
CASES = {True: f"an array of {RUNS:,} tasks", False: f"a user with {RUNS:,} jobs"}  # By is_array.


def measure(bench):
    peaks_mib = []
    for is_array, what in CASES.items():
        site = bench.busy_site(RUNS, is_array)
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
        peaks_mib += [timing.peak_mib for timing in timings.values()]
        figure = slowest(
            f"Slowest command for {what}: CPU",
            {name: timing.cpu_s for name, timing in timings.items()},
            MOST_S,
        )
        figure.note += f"; {first} from the records alone: {number(unaided.cpu_s)} s"
        yield figure
    yield Figure("Those commands: peak memory", max(peaks_mib), "MiB", at_most=MOST_MIB)
