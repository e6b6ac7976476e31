"""Whom the present settings would have sent a digest in a past period, and how often."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from gpueff.base.layout import blocks, paragraph, shortened, table
from gpueff.base.units import DAY_S, counted, gpu_hours, local_time
from gpueff.reports.notify.digests import pause_s
from gpueff.settings.load import Settings
from gpueff.settings.mail import Notify
from gpueff.store import mail_due
from gpueff.store.database import Database


@dataclass(slots=True)
class ReplayedDigest:
    time: float
    runs: int
    avoidable_gpu_hours: float


def replay(db: Database, settings: Settings, end: float) -> dict[str, list[ReplayedDigest]]:
    """Each wasteful user's digests of the selected runs, had mail been on since the first."""
    return {
        waste.user: replay_user(mail_due.waste_in_order(db, waste.user), settings.notify, end)
        for waste in mail_due.waste_by_user(db)
    }


def replay_user(
    runs: Iterable[tuple[float, float]], notify: Notify, end: float
) -> list[ReplayedDigest]:
    """A user's digests, each as early as it may go. `runs` are ends and hours, in order."""
    digests: list[ReplayedDigest] = []
    unmailed: deque[tuple[float, float]] = deque()
    waste = allowed_at = 0.0

    def make_pass(now: float) -> None:
        nonlocal waste, allowed_at
        while unmailed and unmailed[0][0] < now - notify.lookback_days * DAY_S:
            waste -= unmailed.popleft()[1]
        if unmailed and max(waste, 0) >= notify.min_wasted_gpu_hours:
            digests.append(ReplayedDigest(now, len(unmailed), waste))
            unmailed.clear()
            waste, allowed_at = 0.0, now + pause_s(notify)

    for ended, hours in runs:
        if unmailed and unmailed[-1][0] < allowed_at <= ended:
            make_pass(allowed_at)
        unmailed.append((ended, hours))
        waste += hours
        if ended >= allowed_at:
            make_pass(ended)
    if unmailed and unmailed[-1][0] < allowed_at <= end:
        make_pass(allowed_at)
    return digests


def replay_report(digests: dict[str, list[ReplayedDigest]], start: float, end: float) -> str:
    mailed = {user: own for user, own in digests.items() if own}
    rows = [
        (
            shortened(user, 20),
            f"{len(own):,}",
            f"{sum(digest.runs for digest in own):,}",
            gpu_hours(sum(digest.avoidable_gpu_hours for digest in own)),
            local_time(own[0].time)[:10],
            local_time(own[-1].time)[:10],
        )
        for user, own in mailed.items()
    ]
    summary = (
        f"From {local_time(start)} to {local_time(end)}, the present settings would have sent "
        f"{counted(sum(map(len, mailed.values())), 'digest')} to {counted(len(mailed), 'user')}."
    )
    if spared := len(digests) - len(mailed):
        users = counted(spared, "user")
        summary += f" {users} with wasteful jobs stayed under [notify] min_wasted_gpu_hours."
    heading = ("User", "Digests", "Runs", "Wasted or freeable GPU-hours", "First", "Last")
    return blocks(paragraph(summary), table([heading, *rows], "<>>><<") if rows else [])
