"""Runs Slurm's commands, in an environment that keeps their output predictable."""

import os
import re
import shutil
import subprocess

from slurm_hooks.config.recording import Slurm
from slurm_hooks.errors import GpueffError

_USUAL_DIRS = "/usr/bin:/usr/local/bin"
_FORMAT_VARIABLES = ("SACCT_", "SACCTMGR_", "SQUEUE_", "SINFO_", "SCONTROL_", "SCANCEL_")


class SlurmError(GpueffError):
    """A Slurm command is missing, failed or did not answer."""


def program_path(slurm: Slurm, program: str) -> str:
    search = slurm.bin_dir
    if not os.path.isdir(search):  # Not set, or this host keeps Slurm elsewhere.
        search = os.pathsep.join(filter(None, (os.environ.get("PATH"), _USUAL_DIRS)))
    found = shutil.which(program, path=search)
    if found is None:
        raise SlurmError(f"Slurm's {program} was not found; put it on PATH or set [slurm] bin_dir")
    return found


def environment(slurm: Slurm) -> dict[str, str]:
    env = {k: v for k, v in os.environ.items() if not k.startswith(_FORMAT_VARIABLES)}
    env["SLURM_TIME_FORMAT"] = "%s"
    if slurm.conf:
        env.setdefault("SLURM_CONF", slurm.conf)
    return env


def run(slurm: Slurm, program: str, *arguments: str, stdin: str = "", check: bool = True) -> str:
    try:
        done = subprocess.run(
            [program_path(slurm, program), *arguments],
            input=stdin,
            capture_output=True,
            env=environment(slurm),
            timeout=slurm.timeout_s,
            encoding="utf-8",
            errors="replace",
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"Slurm's {program} did not answer in {slurm.timeout_s:g} s") from None
    except OSError as error:
        raise SlurmError(f"Slurm's {program} cannot be run: {error.strerror}") from None
    if check and done.returncode:
        complaint = (done.stderr.strip() or done.stdout.strip()).splitlines() or ["no message"]
        raise SlurmError(f"Slurm's {program} failed: {complaint[-1].removeprefix(program + ': ')}")
    return done.stdout


def release(slurm: Slurm) -> tuple[int, ...]:
    """Such as (22, 5, 8). No daemon is asked."""
    answer = run(slurm, "sacct", "--version")
    if match := re.search(r"(\d+)\.(\d+)\.(\d+)", answer):
        return tuple(map(int, match.groups()))
    raise SlurmError(f"Slurm's sacct names no release: {answer!r:.60}")
