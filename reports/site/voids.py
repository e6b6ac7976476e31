"""Voids as login hosts see them: files in the shared directory."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from reports.views.units import local_time
from slurm_hooks.collect.shared import SharedDirectory
from slurm_hooks.config.settings import Settings
from slurm_hooks.errors import GpueffError
from slurm_hooks.records.codec import decode, encode
from slurm_hooks.records.run import Run
from slurm_hooks.records.void import FOREVER, Void
from slurm_hooks.text import printable


@dataclass
class _Published:
    voids: list[Void]


def _path(uid: int | None) -> str:
    """A job's void is its owner's business; a node's is everyone's."""
    return "node-voids.json" if uid is None else f"voids/{uid}.json"


def covering(voids: Iterable[Void], run: Run) -> Void | None:
    return next((void for void in voids if void.covers(run)), None)


def void_reason(run: Run, settings: Settings) -> str | None:
    """Why an admin left the run out of mail and waste figures, if one did."""
    return void_finder(settings)(run)


def void_finder(settings: Settings) -> Callable[[Run], str | None]:
    """`void_reason` for many runs: it reads each file once."""

    @functools.cache
    def published(uid: int | None) -> list[Void]:
        try:
            content = SharedDirectory(settings).read(_path(uid))
            return decode(_Published, content).voids if content else []
        except (GpueffError, OSError):
            return []  # A note about the report must not cost the report.

    def reason_for(run: Run) -> str | None:
        void = covering([*published(run.job.uid), *published(None)], run)
        return void.reason if void else None

    return reason_for


def describe(void: Void) -> str:
    what = f"job {void.job_id}"
    if void.nodes is not None:
        from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

        what = f"node {NodeSet.fromlist(void.nodes, resolver=RESOLVER_NOGROUP)}"
    where = f" on {void.cluster}" if void.cluster else ""
    until = "" if void.end == FOREVER else f" to {local_time(void.end)}"
    lines = (
        f"Void {void.id}: {what}{where}, from {local_time(void.start)}{until}",
        f"  {void.reason} ({void.author}, {local_time(void.made)})",
    )
    return "\n".join(map(printable, lines))


def publish_voids(voids: list[Void], uid: int | None, settings: Settings) -> None:
    """Writes the file of one user's jobs or, for None, of the nodes."""
    content = encode(_Published([void for void in voids if void.uid == uid]))
    SharedDirectory(settings).publish(_path(uid), content, uid)
