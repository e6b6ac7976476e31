"""The command that starts another process of gpueff's."""

import sys


def hook_command(role: str, *arguments: str, isolated: bool = True) -> list[str]:
    """The words that run one of the roles in gpueff/hook.py with this Python.

    An isolated Python ignores the working directory, PYTHONPATH and the user's own packages.
    """
    options = ["-I"] if isolated else []
    return [sys.executable, *options, "-m", "gpueff.hook", role, *arguments]
