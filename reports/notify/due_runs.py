"""Selects the runs for digests while the collector goes on."""

from collections.abc import Callable

from gpueff.base.units import counted
from gpueff.settings.mail import Notify
from gpueff.store import mail_due
from gpueff.store.database import Database

_MAX_REFRESHES = 3

RefreshVerdicts = Callable[[float], None]  # Of the runs that ended since that time.


def select_due_runs(
    db: Database,
    notify: Notify,
    refresh: RefreshVerdicts,
    say: Callable[[str], None],
    start: float,
    end: float,
) -> None:
    """Leaves out the users whose sums would fall short, and says so.

    The collector can outdate a workload's verdicts at any moment. Its lock is no help, since it
    takes the mail's lock while it holds its own.
    """
    unjudged = mail_due.select_due(db, notify, start, end)
    for _ in range(_MAX_REFRESHES):
        if unjudged:
            refresh(start)
            unjudged = mail_due.select_due(db, notify, start, end)
    if unjudged:
        say(
            f"Digests wait for {counted(len(unjudged), 'user')} with runs not yet judged: "
            "the collector is at work on them, or Slurm has not told the site's GPUs."
        )
