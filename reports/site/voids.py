"""Voids as login hosts see them: files in the shared directory."""

from collections.abc import Iterable
from dataclasses import dataclass

from slurm_hooks.config.settings import Settings
from slurm_hooks.errors import GpueffError
from slurm_hooks.records.codec import decode, encode
from slurm_hooks.records.run import Run
from slurm_hooks.records.void import Void


@dataclass
class _Published:
    voids: list[Void]


def _path(uid: int | None) -> str:
    """A job's void is its owner's business; a node's is everyone's."""
    return f"voids/{'nodes' if uid is None else uid}.json"


def covering(voids: Iterable[Void], run: Run) -> Void | None:
    return next((void for void in voids if void.covers(run)), None)


def void_reason(run: Run, settings: Settings) -> str | None:
    """Why an admin left the run out of mail and waste figures, if one did."""
    from slurm_hooks.collect.shared import SharedDirectory

    for uid in dict.fromkeys([run.job.uid, None]):
        try:
            content = SharedDirectory(settings).read(_path(uid))
            void = content and covering(decode(_Published, content).voids, run)
        except (GpueffError, OSError):
            continue  # A note about the report must not cost the report.
        if void:
            return void.reason
    return None


def publish_voids(voids: list[Void], uid: int | None, settings: Settings) -> None:
    """Writes the file of one user's jobs or, for None, of the nodes."""
    from slurm_hooks.collect.shared import SharedDirectory

    content = encode(_Published([void for void in voids if void.uid == uid]))
    SharedDirectory(settings).publish(_path(uid), content, uid)
