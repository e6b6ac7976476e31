"""What is shown of a workload. It holds no run, so that thousands of them fit in memory."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce

from gpueff.advice.findings import Verdict
from gpueff.advice.following import followed_by
from gpueff.advice.outcomes import advice_outcome
from gpueff.base import units
from gpueff.model.history import History, RunBrief, Use
from gpueff.model.workload import Workload
from gpueff.query.workloads import JudgedWorkload
from gpueff.reports.job.all_clear import all_clear_passages
from gpueff.reports.job.change import withdrawn_passages
from gpueff.reports.job.guidance import advice_passages
from gpueff.reports.job.listing import advice_word
from gpueff.reports.job.parts import Passage
from gpueff.settings.load import Settings

TREND_RUNS = 10


@dataclass
class WorkloadSummary:
    workload: Workload
    cluster: str
    user: str | None
    job_ids: list[str]
    last: RunBrief
    counted_runs: int  # Those behind the next two figures.
    util_pct: float | None
    wasted_gpu_hours: float | None
    mem_peak_mib: int | None  # Of the recent runs.
    trend: list[float | None]  # The utilization of the last few runs, oldest first.
    verdict: Verdict
    advice_word: str
    # Only where the workload was asked for by name:
    runs: list[RunBrief] = field(default_factory=list)
    followed: str = ""  # What came of the advice that the last run followed.
    advice: list[Passage] = field(default_factory=list)

    @property
    def is_partial(self) -> bool:
        return self.counted_runs < len(self.job_ids)

    @property
    def is_worth_changing(self) -> bool:
        codes = {finding.code for finding in self.verdict.findings}
        return bool(self.verdict.withdrawn or codes - {"too-little-data", "gpu-fault"})

    @property
    def headline(self) -> str:
        sentences = []
        if self.util_pct is not None:
            scope = f"In {units.counted(self.counted_runs, 'run')}"
            busy = units.percent(self.util_pct)
            if any(run.util_pct is None for run in self.runs):
                scope = "In the runs where it was measured"
            sentences.append(f"{scope}, the GPUs were busy {busy} of the time.")
        if self.wasted_gpu_hours:
            hours = units.gpu_hours(self.wasted_gpu_hours)
            if self.is_worth_changing:
                sentences.append(f"{hours} GPU-hours were wasted.")
            else:  # No advice follows that would explain the waste.
                sentences.append(f"Some runs wasted {hours} GPU-hours. Their own reports say why.")
        return " ".join(sentences)


def most_wasteful_first(workloads: Iterable[WorkloadSummary]) -> list[WorkloadSummary]:
    return sorted(
        workloads,
        key=lambda each: (-(each.wasted_gpu_hours or 0), -each.last.start, each.workload.key),
    )


def summarized(judged: JudgedWorkload, settings: Settings, with_runs: bool) -> WorkloadSummary:
    history, verdict, runs = judged.history, judged.verdict, judged.runs
    uses = [*history.days.values(), reduce(Use.plus, history.unsummed_runs, Use())]
    measured = sum(use.measured_gpu_hours for use in uses)
    wasted = sum(use.wasted_gpu_hours for use in uses)
    # A brief has a short run's waste as if it were long enough, and a few are not, even together.
    wasteful_s = sum(run.elapsed_s or 0 for run in history.runs if run.wasted_gpu_hours)
    if wasteful_s < settings.advice.min_elapsed_s and not history.days:
        wasted = verdict.wasted_gpu_hours
    peaks = [run.figures.mem_peak_mib for run in runs if run.figures.mem_peak_mib is not None]
    summary = WorkloadSummary(
        history.workload,
        history.cluster,
        history.user,
        judged.job_ids,
        last=history.runs[-1],
        counted_runs=sum(use.runs for use in uses),
        util_pct=100 * sum(use.used_gpu_hours for use in uses) / measured if measured else None,
        wasted_gpu_hours=wasted if wasted or measured else None,
        mem_peak_mib=max(peaks, default=None),
        trend=[run.util_pct for run in history.runs[-TREND_RUNS:]],
        verdict=verdict,
        advice_word=advice_word(verdict, runs[-1:]),
    )
    followed = _followed_text(history)
    # On a slice without utilization, what the change did is the answer.
    is_answered = verdict.main_code == "too-little-data" and (followed or verdict.withdrawn)
    if is_answered and not verdict.withdrawn:
        summary.advice_word = "followed"
    if with_runs:
        options = runs[-1].job.command_line_options if runs else []
        summary.runs, summary.followed = history.runs, followed
        summary.advice = withdrawn_passages(verdict, history.workload)
        if not is_answered:
            advice = advice_passages(verdict, history.workload, options)
            summary.advice += advice or all_clear_passages(verdict, runs[-1:])
    return summary


def _followed_text(history: History) -> str:
    """What the runs show of the advice that the last one followed. Else nothing."""
    advice = followed_by(history, history.runs[-1])
    if advice is None or advice.status != "followed":
        return ""
    outcome = advice_outcome(history, advice, 0, math.inf)
    if not (hours := outcome.given_back_gpu_hours):
        return "The last run followed the advice."
    runs, amount = units.counted(outcome.runs, "run"), units.gpu_hours(abs(hours))
    result = f"saved {amount} card-hours" if hours > 0 else f"took {amount} card-hours more"
    return f"{runs} followed the advice, and {result}."
