"""Runs Slurm's commands, in an environment that keeps their output predictable."""

import codecs
import os
import selectors
import shutil
import subprocess
import time
import weakref
from collections.abc import Iterator
from dataclasses import replace

from gpueff.base.errors import GpueffError
from gpueff.settings.recording import Slurm

_USUAL_DIRS = ("/usr/bin", "/usr/local/bin")
_PATIENCE_S = 8.0
_PIECE_BYTES = 1 << 16
_FORMAT_VARIABLES = ("SACCT_", "SACCTMGR_", "SQUEUE_", "SINFO_", "SCONTROL_", "SCANCEL_")


class SlurmError(GpueffError):
    """A Slurm command is missing, failed or did not answer."""


class NoSlurmError(SlurmError):
    """This host lacks the command, so asking again will not help."""


def program_path(slurm: Slurm, program: str) -> str:
    search = slurm.bin_dir
    if not os.path.isdir(search):  # Not set, or this host keeps Slurm elsewhere.
        search = os.pathsep.join(filter(None, (os.environ.get("PATH"), *_USUAL_DIRS)))
    found = shutil.which(program, path=search)
    if found is None:
        raise NoSlurmError(
            f"Slurm's {program} was not found; put it on PATH or set [slurm] bin_dir"
        )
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


def _abandon(process: "subprocess.Popen[str]") -> None:
    with process:
        process.kill()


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
        # One that nobody waits for would block on its pipe for as long as a web server lives.
        weakref.finalize(self, _abandon, self._process)

    def output(self, stdin: str = "", check: bool = True) -> str:
        with self._process as process:
            try:
                stdout, stderr = process.communicate(stdin, self._timeout_s)
            except subprocess.TimeoutExpired:
                raise self._too_slow() from None
            finally:
                process.kill()  # If it is still there, as after the timeout or Ctrl-C.
        if check:
            self._check(stderr.strip() or stdout)
        return stdout

    def pieces(self) -> Iterator[str]:
        """The output as it comes, for an answer that may be too large to hold."""
        deadline_s = time.monotonic() + self._timeout_s
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        last = complaint = b""
        with self._process as process, selectors.PollSelector() as selector:
            assert process.stdin
            assert process.stdout
            assert process.stderr
            process.stdin.close()
            selector.register(process.stdout, selectors.EVENT_READ)
            selector.register(process.stderr, selectors.EVENT_READ)
            try:
                while selector.get_map() and time.monotonic() < deadline_s:
                    for key, _ in selector.select(deadline_s - time.monotonic()):
                        if not (data := os.read(key.fd, _PIECE_BYTES)):
                            selector.unregister(key.fileobj)
                        elif key.fileobj is process.stderr:
                            complaint = (complaint + data)[-_PIECE_BYTES:]
                        else:
                            last = data
                            yield decoder.decode(data)
                if selector.get_map():
                    raise self._too_slow()
                process.wait(max(1.0, deadline_s - time.monotonic()))
            except subprocess.TimeoutExpired:
                raise self._too_slow() from None
            finally:
                process.kill()
        self._check((complaint.strip() or last).decode(errors="replace"))

    def _too_slow(self) -> SlurmError:
        return SlurmError(f"Slurm's {self._program} did not answer in {self._timeout_s:g} s")

    def _check(self, message: str) -> None:
        if self._process.returncode:
            program, complaint = self._program, (message.strip() or "no message").splitlines()[-1]
            raise SlurmError(f"Slurm's {program} failed: {complaint.removeprefix(program + ': ')}")
