"""Accounting through pyslurm. Whatever it does not do is left for Slurm's commands.

libslurm ends the process that finds a fault in slurm.conf or in a plugin's version, and has no
timeout, so pyslurm is only ever loaded in a child.
"""

import json
import subprocess
from collections.abc import Mapping, Sequence
from importlib.machinery import PathFinder
from typing import Any

from gpueff.base.launch import hook_command
from gpueff.settings.recording import Slurm
from gpueff.slurm.command import SlurmError, environment
from gpueff.slurm.release import installed_release
from gpueff.slurm.sacct import Row, new_delimiter, parse_rows

_failures: dict[str, str] = {}  # By the settings: after one failure, a process tries no more.


def is_installed() -> bool:
    return PathFinder.find_spec("pyslurm") is not None


def why_unused(slurm: Slurm) -> str | None:
    """Why pyslurm is not used; None where it is, and has just reached slurmdbd."""
    if slurm.backend == "commands":
        return 'the setting is backend = "commands"'
    if not is_installed():
        return "pyslurm is not installed"
    _ask(slurm, "connect")
    return _failures.get(repr(slurm))


def read_rows(slurm: Slurm, ids: Sequence[str], cluster: str | None) -> tuple[list[Row], list[str]]:
    """The rows that it found, and the ids that sacct must be asked for."""
    plain = [job_id for job_id in ids if job_id.isdecimal()]
    delimiter = new_delimiter()
    is_one_cluster = cluster is None or (cluster not in ("all", "-1") and "," not in cluster)
    answer = _ask(slurm, "read", plain, cluster, delimiter) if plain and is_one_cluster else None
    if answer is None:
        return [], list(ids)
    settled = set(answer["settled"])
    return parse_rows(answer["text"], delimiter), [each for each in ids if each not in settled]


def write_comments(slurm: Slurm, cluster: str, comments: Mapping[str, str]) -> set[str]:
    """Gives the ids that it wrote. It cannot name one task of an array, or one component."""
    plain = {job_id: line for job_id, line in comments.items() if job_id.isdecimal()}
    return set(_ask(slurm, "write", cluster, plain) or ()) if plain else set()


def _ask(slurm: Slurm, *request: object) -> Any:
    if slurm.backend == "commands" or repr(slurm) in _failures or not is_installed():
        return None
    try:
        done = subprocess.run(
            hook_command("pyslurm"),
            input=json.dumps([installed_release(slurm).name, *request]),
            capture_output=True,
            env=environment(slurm),
            timeout=slurm.timeout_s,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode == 0 and done.stdout:
            return json.loads(done.stdout)
        complaint = done.stderr.strip().rpartition("\n")[2][:200]
        reason = f"pyslurm cannot be used: {complaint or f'it ended with {done.returncode}'}"
    except subprocess.TimeoutExpired:
        reason = f"pyslurm did not answer in {slurm.timeout_s:g} s"
    except (SlurmError, OSError, ValueError) as error:
        reason = f"pyslurm cannot be used: {error}"
    _failures[repr(slurm)] = reason
    return None
