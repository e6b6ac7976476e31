"""Finds out whether the shared directory answers, before a command depends on it."""

import contextlib
import os

from gpueff.base.patience import within
from gpueff.settings.load import Settings

PATIENCE_S = 15


def require_answer(settings: Settings) -> None:
    """Raises if the directory hangs. A process that waits for NFS does not see Ctrl-C."""
    root = settings.paths.shared_dir

    def knock() -> None:
        # NFS answers stat from its cache, but asks the server at each open.
        with contextlib.suppress(OSError):  # A refusal is an answer.
            os.close(os.open(root, os.O_RDONLY | os.O_DIRECTORY))

    if not settings.one_machine:
        complaint = f"the shared directory {root} does not answer; try again later"
        within(PATIENCE_S, knock, complaint)
