"""The site report and the digests, over a month of 100,000 runs and of 1,000,000."""

from tests.rigs.bench.figures import Figure, number
from tests.rigs.bench.timing import time_in_turn

FEW, MANY = 100_000, 1_000_000
UNJUDGED = 10_000
# The default looks back 14 days, which would leave out half of the runs.
WHOLE_MONTH = (
    '[notify]\nlookback_days = 30\n[mail]\nsender = "a@example.org"\ndomain = "example.org"\n'
)
COMMANDS = {
    "Site report": (["report"], "user0"),
    "Digests": (["notify", "--only", "digests"], "user0@example.org"),
}


def measure(bench):
    configs = {count: _with(bench.site(count), WHOLE_MONTH) for count in (FEW, MANY)}
    for name, (words, proof) in COMMANDS.items():
        commands = {count: [bench.gpueff, *words, "--config", c] for count, c in configs.items()}
        few, many = time_in_turn(commands, 3).values()
        if proof not in many.output:
            raise RuntimeError(f"{name} printed something else:\n{many.output}")
        what = f"{name}, {MANY:,} judged runs"
        yield Figure(f"{what}: time", many.best_s, "s")
        yield Figure(f"{what}: CPU", many.cpu_s, "s", f"{FEW:,} runs", few.cpu_s, at_most=11)
        note = f"{FEW:,} runs: {number(few.peak_mib)} MiB"
        yield Figure(f"{what}: peak memory", many.peak_mib, "MiB", at_most=200, note=note)
    yield _judging(bench)


def _with(config, settings):
    changed = config.with_name("changed.toml")
    changed.write_text(config.read_text() + settings)
    return changed


def _judging(bench):
    """A change to [advice] makes the next report judge every run again."""
    config = _with(bench.site(UNJUDGED), "[advice]\nmin_elapsed_s = 601\n")
    command = [bench.gpueff, "report", "--config", config]
    first, second = time_in_turn({"first": command, "second": command}, 1).values()
    rate = UNJUDGED / (first.cpu_s - second.cpu_s)
    note = f"{MANY / rate / 60:.0f} minutes for {MANY:,}"
    return Figure("Judging stored runs again", rate, "runs a second", note=note)
