"""Gathers what came of the advice, from the workloads' histories."""

import pwd
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

from gpueff.advice.outcomes import Outcome, advice_outcome, backtest
from gpueff.model.history import GivenAdvice, History, Status
from gpueff.model.history_parts import part_of
from gpueff.model.scope import Scope
from gpueff.model.tombstone import FORGOTTEN
from gpueff.reports.site.model import AdviceOutcome, Ignorer, Outcomes, Snooze
from gpueff.settings.load import Settings
from gpueff.spool.snoozes import snooze_ends
from gpueff.spool.workloads import all_histories
from gpueff.store.database import Database
from gpueff.store.totals import Period, user_names


def site_outcomes(
    db: Database, settings: Settings, period: Period, histories: Iterable[History] | None = None
) -> Outcomes | None:
    """The period's outcomes; None for a reader who may not read the histories."""
    if histories is None:
        histories = all_histories(settings, since=period.start)
    try:
        outcomes = outcomes_of(_chosen(histories, period), period.start, period.end)
    except PermissionError:
        return None
    outcomes.snoozed = _snoozed(db, settings, period)
    return outcomes


def _chosen(histories: Iterable[History], period: Period) -> Iterator[History]:
    """What the histories hold of the period's clusters and scope."""
    scope = period.scope
    for history in histories:
        if history.cluster in period.clusters and scope.has_user(history.user, history.uid):
            yield _in_places(history, scope) if scope.narrows_places else history


def _in_places(history: History, scope: Scope) -> History:
    return part_of(
        history, lambda run: scope.has_place(history.cluster, run.account, run.request.partition)
    )


def outcomes_of(histories: Iterable[History], start: int, end: int) -> Outcomes:
    outcomes = Outcomes()
    ignoring: dict[str | None, Counter[str]] = defaultdict(Counter)

    def in_period(moment: int | None) -> bool:
        return moment is not None and start <= moment < end

    for history in histories:
        foretold, fitting = backtest(history, start, end)
        outcomes.foretold_runs += foretold
        outcomes.fitting_runs += fitting
        for advice in history.advice:
            shown = advice_outcome(history, advice, start, end)
            row = _row(history, advice, shown, _status_at(advice, shown, end))
            is_given, is_followed = in_period(advice.time), in_period(advice.followed_time)
            is_ignored = row.status == "ignored" and shown.ignored_runs > 0
            is_withdrawn = row.status == "withdrawn" and in_period(advice.status_time)
            outcomes.given += is_given
            outcomes.followed += is_followed
            outcomes.ignored += is_ignored
            outcomes.withdrawn += is_withdrawn
            if is_given or is_followed or is_ignored or is_withdrawn or shown.runs:
                outcomes.advice.append(row)
            if is_ignored and not _is_before(advice.lapsed_time, end):
                ignoring[history.user][row.name] += shown.ignored_runs
    _add_sums(outcomes)
    outcomes.ignoring = [
        Ignorer(user, runs.total(), [name for name, _ in runs.most_common()])
        for user, runs in ignoring.items()
        if user != FORGOTTEN
    ]
    outcomes.ignoring.sort(key=lambda each: (-each.runs, each.user or ""))
    return outcomes


def _is_before(moment: int | None, end: int) -> bool:
    return moment is not None and moment < end


def _status_at(advice: GivenAdvice, shown: Outcome, end: int) -> Status:
    """The status at the period's end, so that later runs do not change a past report."""
    if _is_before(advice.status_time, end):
        return advice.status
    if _is_before(advice.followed_time, end):
        return "followed"
    return "ignored" if shown.ignored_runs else "open"


def _row(history: History, advice: GivenAdvice, shown: Outcome, status: Status) -> AdviceOutcome:
    return AdviceOutcome(
        cluster=history.cluster,
        user=history.user,
        workload=history.workload.key,
        name=history.workload.label,
        time=advice.time,
        job_id=advice.job_id,
        findings=advice.codes,
        sbatch=advice.options,
        status=status,
        harm=advice.harm if status == "withdrawn" else None,
        ignoring_runs=shown.ignored_runs,
        following_runs=shown.runs,
        given_back_gpu_hours=shown.given_back_gpu_hours,
        estimated_slowdown=advice.slowdown,
        real_slowdown=shown.real_slowdown,
    )


def _add_sums(outcomes: Outcomes) -> None:
    rows = outcomes.advice
    rows.sort(key=lambda row: (-(row.given_back_gpu_hours or 0), row.time, row.workload))
    hours = [row.given_back_gpu_hours for row in rows if row.given_back_gpu_hours is not None]
    outcomes.given_back_gpu_hours = sum(hours) if hours else None
    slowdowns = [
        (row.estimated_slowdown, row.real_slowdown)
        for row in rows
        if row.estimated_slowdown and row.real_slowdown
    ]
    if slowdowns:
        outcomes.estimated_slowdown = median(estimated for estimated, _ in slowdowns)
        outcomes.real_slowdown = median(real for _, real in slowdowns)


def _snoozed(db: Database, settings: Settings, period: Period) -> list[Snooze] | None:
    """The pauses that hold now, the longest first; None for a reader who may not list them."""
    try:
        ends = snooze_ends(settings, time.time())
    except PermissionError:
        return None
    names = user_names(db, period, list(ends))
    snoozed = [Snooze(names.get(uid) or _login(uid), uid, int(end)) for uid, end in ends.items()]
    snoozed = [each for each in snoozed if period.scope.has_user(each.user, each.uid)]
    if period.scope.narrows_places:  # Only their runs tell who belongs there.
        snoozed = [each for each in snoozed if each.uid in names]
    return sorted(snoozed, key=lambda each: (-each.until, each.uid))


def _login(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None
