"""Runs Slurm's commands, in an environment that keeps their output predictable."""

import os
import shutil
import subprocess
from dataclasses import replace

from gpueff.base.errors import GpueffError
from gpueff.settings.recording import Slurm

_USUAL_DIRS = ("/usr/bin", "/usr/local/bin")
_PATIENCE_S = 8.0
_FORMAT_VARIABLES = ("SACCT_", "SACCTMGR_", "SQUEUE_", "SINFO_", "SCONTROL_", "SCANCEL_")


class SlurmError(GpueffError):
    """A Slurm command is missing, failed or did not answer."""


def program_path(slurm: Slurm, program: str) -> str:
    search = slurm.bin_dir
    if not os.path.isdir(search):  # Not set, or this host keeps Slurm elsewhere.
        search = os.pathsep.join(filter(None, (os.environ.get("PATH"), *_USUAL_DIRS)))
    found = shutil.which(program, path=search)
    if found is None:
        raise SlurmError(f"Slurm's {program} was not found; put it on PATH or set [slurm] bin_dir")
    return found


def is_usual_dir(bin_dir: str) -> bool:
    """Whether a process that a hook started, and so has no PATH, finds Slurm's commands there."""
    return os.path.realpath(bin_dir) in _USUAL_DIRS


def impatient(slurm: Slurm, patience_s: float = _PATIENCE_S) -> Slurm:
    """The settings with a shorter timeout. Slurm's commands keep retrying a stopped daemon."""
    return replace(slurm, timeout_s=min(slurm.timeout_s, patience_s))


def environment(slurm: Slurm) -> dict[str, str]:
    env = {k: v for k, v in os.environ.items() if not k.startswith(_FORMAT_VARIABLES)}
    env["SLURM_TIME_FORMAT"] = "%s"
    env["SLURM_BITSTR_LEN"] = "4096"  # The most. By default, a list of tasks is cut at 64 letters.
    if slurm.conf:
        env.setdefault("SLURM_CONF", slurm.conf)
    return env


def run(slurm: Slurm, program: str, *arguments: str, stdin: str = "", check: bool = True) -> str:
    return Command(slurm, program, *arguments).output(stdin, check)


class Command:
    """Starts at once, and runs while the caller does something else."""

    def __init__(self, slurm: Slurm, program: str, *arguments: str) -> None:
        self._program, self._timeout_s = program, slurm.timeout_s
        try:
            self._process = subprocess.Popen(
                [program_path(slurm, program), *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment(slurm),
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise SlurmError(f"Slurm's {program} cannot be run: {error.strerror}") from None

    def output(self, stdin: str = "", check: bool = True) -> str:
        program, timeout_s = self._program, self._timeout_s
        with self._process as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout_s)
            except subprocess.TimeoutExpired:
                raise SlurmError(f"Slurm's {program} did not answer in {timeout_s:g} s") from None
            finally:
                process.kill()  # If it is still there, as after the timeout or Ctrl-C.
        if check and process.returncode:
            complaint = (stderr.strip() or stdout.strip() or "no message").splitlines()[-1]
            raise SlurmError(f"Slurm's {program} failed: {complaint.removeprefix(program + ': ')}")
        return stdout
