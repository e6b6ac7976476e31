"""Judges a workload by its recent runs, and one run in the light of the others."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace

from gpueff.advice.briefs import (
    in_time,
    is_measured,
    latest_submitted,
    needs_of,
    same_gpus,
    window,
)
from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Verdict
from gpueff.advice.following import withdrawn_for
from gpueff.advice.judge import totals_of, verdict_of
from gpueff.advice.needs import Needs
from gpueff.advice.outcome import cut_short
from gpueff.advice.totals import Totals
from gpueff.inventory.model import Inventory
from gpueff.model.history import History, RunBrief, request_of
from gpueff.model.run import Run
from gpueff.settings.load import Settings

_LOW_USE = (
    "too-large",
    "low-use",
    "light-work",
    "input-bound",
    "idle-start",
    "idle-tail",
    "stalls",
)
_ALIKE_UTIL_PCT, _ALIKE_MEMORY, _ALIKE_MIB = 20, 2, 1024


def judge_workload(
    history: History, runs: Sequence[Run], inventory: Inventory, settings: Settings
) -> Verdict:
    """One verdict for the workload. `runs` are those of `recent`, as far as they can be read."""
    telling = _telling(history, runs, settings)
    verdict = InWorkload(history, inventory, settings).judge_together(telling)
    if history.runs:  # The run that the advice hurt may have left no readings.
        _withdraw(verdict, history, latest_submitted(history.runs))
    verdict.of_workload, verdict.workload_kind = True, history.workload.kind
    return verdict


def judge_in_workload(
    run: Run, history: History, inventory: Inventory, settings: Settings, unread_s: float = 0
) -> Verdict:
    """The run's own verdict, with only such changes as suit the workload's recent runs too."""
    return InWorkload(history, inventory, settings).judge(run, unread_s)


def _telling(history: History, runs: Sequence[Run], settings: Settings) -> list[Run]:
    """The runs to sum, latest first. The others only hold advice back, through their briefs."""
    briefs = {(each.job_id_raw, each.start): each for each in history.runs}
    pairs = [(run, briefs.get((run.job.job_id_raw, run.job.start or 0))) for run in runs]
    pairs = [(run, brief) for run, brief in pairs if run.is_recorded]
    pairs.sort(key=lambda pair: (pair[0].job.end or 0, pair[0].job.job_id_raw), reverse=True)
    pairs = [(run, brief) for run, brief in pairs if not brief or is_measured(brief)] or pairs
    # A run that failed for a typing error must not silence the advice for weeks.
    whole = [
        run
        for run, brief in pairs
        if not (cut_short(run.job, settings.advice) or (brief and brief.out_of_memory))
    ]
    last = pairs[0][1] if pairs else None
    return whole if whole and not (last and last.out_of_memory) else [run for run, _ in pairs]


class InWorkload:
    """Judges any number of a workload's runs, whether its history holds them or not."""

    def __init__(self, history: History, inventory: Inventory, settings: Settings) -> None:
        self._history, self._inventory, self._settings = history, inventory, settings
        self._window = window(history, settings)
        self._peers: dict[tuple[object, ...], tuple[Needs, Counter[str | None]]] = {}

    def judge(self, run: Run, unread_s: float = 0) -> Verdict:
        return self.judge_together((run,), unread_s)

    def judge_together(self, runs: Iterable[Run], unread_s: float = 0) -> Verdict:
        """One verdict for an array, or for several runs."""
        return self.judge_totals(totals_of(runs, self._inventory, self._settings), unread_s)

    def judge_totals(self, totals: Totals | None, unread_s: float = 0) -> Verdict:
        if totals is None:
            return Verdict()
        like = _sketch(totals)
        needs, seconds = self._peers_of(like)
        totals.others = needs
        case = self._case(totals, unread_s)
        verdict = self._repeated(totals, like, seconds, unread_s) if case.is_short else None
        verdict = verdict or verdict_of(case)
        like.code = verdict.main_code
        verdict.workload_kind = self._history.workload.kind
        verdict.alike_runs = self._alike_runs(like) if verdict.wasted_gpu_hours else 0
        _withdraw(verdict, self._history, like)
        return verdict

    def needs_beside(self, totals: Totals) -> Needs:
        """What the recent runs need, which a change for these runs must leave room for."""
        return self._peers_of(_sketch(totals))[0]

    def _case(self, totals: Totals, unread_s: float) -> Case:
        case = Case(totals, self._inventory, self._settings)
        case.unread_s = unread_s
        return case

    def _is_stale(self, like: RunBrief) -> bool:
        """Whether the workload's last run was too long before this one to say anything of it."""
        most_s = 86400 * self._settings.advice.workload_days
        return not self._window or like.start - self._window[-1].end > most_s

    def _peers_of(self, like: RunBrief) -> tuple[Needs, Counter[str | None]]:
        """What the recent runs need, and how long those with such GPUs showed each finding."""
        if self._is_stale(like):
            return needs_of(self._history, [], like), Counter()
        key = (like.gpu, *astuple(like.request))
        if key not in self._peers:
            seconds = Counter[str | None]()
            for run in in_time(self._history, self._settings):
                if is_measured(run) and same_gpus(run, like):
                    seconds[_kind(run.code)] += run.elapsed_s or 0
            self._peers[key] = needs_of(self._history, self._window, like), seconds
        return self._peers[key]

    def _repeated(
        self, totals: Totals, like: RunBrief, seconds: Counter[str | None], unread_s: float
    ) -> Verdict | None:
        """A short run's verdict, if most of the workload's time shows the same and is enough."""
        own_s = 0 if self._is_known(like) else totals.elapsed_s
        usual, usual_s = max(seconds.items(), key=lambda item: item[1], default=(None, 0))
        case = self._case(totals, unread_s)
        if usual_s + own_s < case.advice.min_elapsed_s or 2 * usual_s <= seconds.total():
            return None
        case.repeat_for(usual_s + own_s + 1e-6)  # Rounding must not leave it just too short.
        verdict = verdict_of(case)
        return verdict if _kind(verdict.main_code) == usual else None

    def _is_known(self, like: RunBrief) -> bool:
        return like.job_id_raw in self._job_ids or like.order <= tuple(self._history.summed_until)

    @functools.cached_property
    def _job_ids(self) -> set[int]:
        return {run.job_id_raw for run in self._history.runs}

    @functools.cached_property
    def _streak(self) -> set[str]:
        """The latest submissions, as far back as all their runs were like the last."""
        runs, found = self._history.unsummed_runs, set[str]()
        since = in_time(self._history, self._settings)[0].end
        for run in reversed(runs):
            if run.end < since or not _are_alike(run, runs[-1]):
                return found - {run.submission}
            found.add(run.submission)
        return found

    def _alike_runs(self, like: RunBrief) -> int:
        if self._is_stale(like) or not _are_alike(like, self._history.runs[-1]):
            return 0
        if like.submission not in self._streak and self._is_known(like):
            return 0
        count = len(self._streak | {like.submission})
        return count if count > 1 else 0


def _withdraw(verdict: Verdict, history: History, run: RunBrief) -> None:
    """Leaves the way back as the one change, if the run follows advice that was withdrawn."""
    verdict.withdrawn = withdrawn_for(history, run)
    if verdict.withdrawn:
        verdict.findings = list(map(_without_change, verdict.findings))
        verdict.freeable_gpu_hours = 0.0


def _without_change(finding: Finding) -> Finding:
    if finding.code == "out-of-memory":
        finding = replace(finding, action="go-back")
    return replace(finding, change=None)


def _sketch(totals: Totals) -> RunBrief:
    """Enough of a brief to compare the runs under judgement with others."""
    job, start = totals.job, totals.job.start or 0
    measured_s = totals.covered_s * totals.held
    return RunBrief(
        job.job_id,
        job.job_id_raw,
        start,
        job.end or start + (job.elapsed_s or 0),
        request_of(job),
        submit=job.submit,
        gpu=totals.hardware.label if totals.hardware.card or totals.hardware.profile else None,
        util_pct=100 * totals.busy_gpu_s / measured_s if measured_s else None,
        mem_peak_mib=totals.mem_peak_mib if totals.held == 1 else None,
    )


def _kind(code: str | None) -> str | None:
    """One code for all findings of a partly idle GPU, since small differences decide among them."""
    return "low-use" if code in _LOW_USE else code


def _are_alike(one: RunBrief, other: RunBrief) -> bool:
    if not same_gpus(one, other) or _kind(one.code) != _kind(other.code):
        return False
    utils = [run.util_pct for run in (one, other) if run.util_pct is not None] or [0]
    peaks = [run.mem_peak_mib for run in (one, other) if run.mem_peak_mib is not None] or [0]
    is_as_full = max(peaks) <= max(_ALIKE_MEMORY * min(peaks), min(peaks) + _ALIKE_MIB)
    return is_as_full and max(utils) - min(utils) <= _ALIKE_UTIL_PCT
