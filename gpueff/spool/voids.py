"""Voids as login hosts see them: files in the shared directory."""

import functools
from collections.abc import Callable

from gpueff.base.errors import GpueffError
from gpueff.model.run import Run
from gpueff.model.void import Void, covering
from gpueff.settings.load import Settings
from gpueff.spool.shared import SharedDirectory


def void_reason(run: Run, settings: Settings) -> str | None:
    """Why an admin left the run out of mail and waste figures, if one did."""
    return void_finder(settings)(run)


def void_finder(settings: Settings) -> Callable[[Run], str | None]:
    """`void_reason` for many runs: it reads each file once."""

    @functools.cache
    def published(uid: int | None) -> list[Void]:
        try:
            return SharedDirectory(settings).voids(uid) or []
        except (GpueffError, OSError):
            return []  # A note about the report must not cost the report.

    def reason_for(run: Run) -> str | None:
        void = covering([*published(run.job.uid), *published(None)], run)
        return void.reason if void else None

    return reason_for
