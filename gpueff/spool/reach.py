"""Finds out whether the shared directory answers, before a command depends on it."""

import contextlib
import os
import threading

from gpueff.base.errors import GpueffError
from gpueff.base.patience import within
from gpueff.settings.load import Settings

PATIENCE_S = 15
_knocking = threading.Lock()


def require_answer(settings: Settings) -> None:
    """Raises if the directory hangs. A process that waits for NFS does not see Ctrl-C."""
    root = settings.paths.shared_dir

    def knock() -> None:
        # NFS answers stat from its cache, but asks the server at each open.
        with _knocking, contextlib.suppress(OSError):  # A refusal is an answer.
            os.close(os.open(root, os.O_RDONLY | os.O_DIRECTORY))

    if not settings.one_machine:
        complaint = f"the shared directory {root} does not answer; try again later"
        # A server would else leave one more hanging thread behind with each request.
        if not _knocking.acquire(timeout=PATIENCE_S):
            raise GpueffError(complaint)
        _knocking.release()
        within(PATIENCE_S, knock, complaint)
