"""A workload's runs before and after the latest change of its request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from gpueff.advice.briefs import same_request, submit_order
from gpueff.advice.outcomes import Change, change_of, usual
from gpueff.base import units
from gpueff.model.history import History, RunBrief
from gpueff.reports.job import difference
from gpueff.reports.job.change import run_result
from gpueff.settings.load import Settings

_USUAL: tuple[tuple[str, str, Callable[[float], str]], ...] = (
    ("Wait to start", "wait_s", units.rough_time),
    ("Run time", "elapsed_s", units.rough_time),
    ("Busy", "util_pct", units.percent),
    ("Memory held", "mem_peak_mib", units.memory),
    ("Card-hours", "card_hours", units.gpu_hours),
)


@dataclass
class BeforeAfter:
    after: list[RunBrief]  # In the order of their submission.
    text: str  # What changed.
    result: str  # What the first run after it showed.
    rows: list[tuple[str, str, str]]  # A label, the figure before, and the one after.


def latest_change(history: History, settings: Settings) -> BeforeAfter | None:
    """The change to the request that the workload has now; None if its runs show none."""
    runs = sorted(history.runs, key=submit_order)
    others = [place for place, run in enumerate(runs) if not same_request(run, runs[-1])]
    if not others:
        return None
    after = runs[others[-1] + 1 :]
    # The first may have ended before the runs that were submitted ahead of it.
    changes = ((run, change_of(run, history, settings)) for run in after)
    first, change = next(((run, change) for run, change in changes if change), (after[0], None))
    if not change or not (differs := difference.request_difference(change.before[-1], first)):
        return None
    text = f"Since job {after[0].job_id}, the runs have had {differs}."
    return BeforeAfter(after, text, _result(first, change), _rows(change.before, after))


def _result(first: RunBrief, change: Change) -> str:
    if change.slowdown is not None:
        return f"Job {first.job_id} {run_result(first, change)}."
    if not first.is_whole:
        return f"Job {first.job_id} {difference.how_it_ended(first)}, so it shows no saving."
    if any(each.is_whole for each in change.before):
        return f"Job {first.job_id} seems to have done other work, so it shows no saving."
    return f"Job {first.job_id} finished, and job {change.before[-1].job_id} did not."


def _rows(before: Sequence[RunBrief], after: Sequence[RunBrief]) -> list[tuple[str, str, str]]:
    old, new = _column(before), _column(after)
    return [(label, old[label], new[label]) for label in old if {old[label], new[label]} != {"-"}]


def _column(runs: Sequence[RunBrief]) -> dict[str, str]:
    """The request, and the medians of the runs that did all their work."""
    request, whole = runs[-1].request, [run for run in runs if run.is_whole]
    cells = {
        "GPUs": difference.gpus_held(runs[-1]).removeprefix("a ").removeprefix("an "),
        "CPUs": f"{request.cpus:,}" if request.cpus else "-",
        "RAM": units.memory(request.ram_mib) if request.ram_mib else "-",
        "Runs that finished": f"{len(whole):,} of {len(runs):,}",
    }
    for label, name, shown in _USUAL:
        median = usual(map(attrgetter(name), whole))
        cells[label] = "-" if median is None else shown(median)
    return cells
