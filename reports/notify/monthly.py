"""Mails each coordinator the past month's report on their accounts."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from gpueff.base.log import log
from gpueff.base.text import printable
from gpueff.model.scope import ROOT, AccountTree
from gpueff.reports.notify.links import group_url
from gpueff.reports.notify.post import Draft, Post
from gpueff.settings.load import Settings
from gpueff.slurm.accounting import coordinators
from gpueff.slurm.command import SlurmError
from gpueff.spool.mail import ACCOUNT_REPORT, Ledger
from gpueff.spool.tombstones import read_tombstones
from gpueff.store.accounts import load_tree
from gpueff.store.database import Database, is_catching_up
from gpueff.store.extracts import places_with_runs
from gpueff.store.tombstones import are_done

ReportText = Callable[[str, int, int], str]  # An account's report, from a start to an end.


@dataclass
class AccountReport:
    account: str
    lines: list[str]
    url: str  # Of its page. Empty without [web] url.


def send_monthly_reports(
    db: Database, ledger: Ledger, post: Post, settings: Settings, text_of: ReportText, now: float
) -> None:
    """Sends one mail to each coordinator who has not had the month's."""
    if not settings.notify.monthly_report or is_catching_up(db):
        return
    if not are_done(db, read_tombstones(settings)):  # A restored database may name them.
        return
    # By then the month's last runs are stored.
    first, following = _month_before(now - settings.collector.node_wait_s)
    start, end, key = int(first.timestamp()), int(following.timestamp()), f"{first:%Y-%m}"
    tree, text_of = load_tree(db), functools.cache(text_of)
    places = places_with_runs(db, start, end)
    active = {name for place in places for name in (*tree.lineage(*place), ROOT)}
    for user, accounts in _accounts_by_coordinator(settings, tree, active).items():
        sent = ledger.sent(ACCOUNT_REPORT, user, settings.notify.trial, since=end)
        if not any(key in mail.run_keys for mail in sent) and post.has_room():
            reports = [
                AccountReport(
                    printable(account),
                    text_of(account, start, end).splitlines(),
                    group_url(settings.web, account, period=key),
                )
                for account in accounts
            ]
            context: dict[str, object] = {"month": f"{first:%B %Y}", "reports": reports}
            context |= {"start": f"{first:%Y-%m-%d}", "end": f"{following:%Y-%m-%d}"}
            post.deliver(ledger, Draft(ACCOUNT_REPORT, user, None, context, [key]), now)


def _month_before(moment: float) -> tuple[datetime, datetime]:
    """The start and the end of the last whole month, in local time."""
    today = datetime.fromtimestamp(moment)
    end = datetime(today.year, today.month, 1)
    return (end - timedelta(days=1)).replace(day=1), end


def _accounts_by_coordinator(
    settings: Settings, tree: AccountTree, active: set[str]
) -> dict[str, list[str]]:
    """Each one's active accounts, without those that another of theirs includes."""
    by_user: dict[str, set[str]] = defaultdict(set)
    try:
        for account, users in coordinators(settings.slurm).items():
            for user in users if account in active else ():
                by_user[user].add(account)
    except SlurmError as error:
        log("warning", "monthly reports wait, since coordinators are unknown", why=str(error))

    def is_included(account: str, accounts: set[str]) -> bool:
        clusters = [cluster for cluster, parents in tree.parents.items() if account in parents]
        above = [{*tree.lineage(cluster, account)[1:], ROOT} for cluster in clusters]
        return bool(above) and all(accounts & each for each in above)

    return {
        user: sorted(account for account in accounts if not is_included(account, accounts))
        for user, accounts in sorted(by_user.items())
    }
