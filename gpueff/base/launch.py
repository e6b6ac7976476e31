"""The command that starts another process of gpueff's."""

import os
import site
import sys


def hook_command(role: str, *arguments: str, isolated: bool = True) -> list[str]:
    """The words that run one of the roles in gpueff/hook.py with this Python.

    An isolated Python ignores the working directory, PYTHONPATH and the user's own packages.
    """
    options = ["-I"] if isolated else []
    return [sys.executable, *options, "-m", "gpueff.hook", role, *arguments]


def is_personal() -> bool:
    """Whether isolation would hide gpueff, as after `pip install --user` or with a module."""
    personal = [site.getusersitepackages(), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    home = os.path.realpath(os.path.join(os.path.dirname(__file__), "..", ".."))
    return any(os.path.realpath(entry) == home for entry in personal if entry)
