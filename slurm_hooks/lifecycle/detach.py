"""Starts a program of ours that outlives the hook."""

import os

from gpueff.base.launch import hook_command
from gpueff.spool.local import NodeDirectory

_SYSTEMD_RUN = "/usr/bin/systemd-run"
_PASSED_ON = ("SLURM_CONF", "LD_LIBRARY_PATH")
_QUIET = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_RDWR, 0) for descriptor in (0, 1, 2)]
# The shipper's own limits cannot help if Python hangs while it starts.
_SHIPPER_LIMIT = ("/usr/bin/timeout", "-s", "KILL", "3600")
_MEMORY_CAP = "256M"  # One driver made its clients take 52 GB.


def start_recorder(config: str, node: NodeDirectory, job_id_raw: int) -> None:
    command = hook_command("recorder", config, node.local_dir, node.node, str(job_id_raw))
    _detach("recorder", command)


def start_shipper(config: str, node: NodeDirectory) -> None:
    command = hook_command("shipper", config, node.local_dir, node.node)
    _detach("shipper", [*_SHIPPER_LIMIT, *command])


def _detach(role: str, command: list[str]) -> None:
    """Starts it as a transient unit where systemd runs, which escapes the cgroup of RunInJob."""
    if not (os.path.isdir("/run/systemd/system") and _start_unit(role, command)):
        # The new session exists before this returns, so Slurm's kill of the hook's group misses it.
        os.posix_spawn(
            command[0], command, os.environ, file_actions=_QUIET, setsid=True, setsigmask=()
        )


def _start_unit(role: str, command: list[str]) -> bool:
    options = ["--quiet", "--no-block", "--collect", f"--unit=gpueff-{role}-{os.urandom(6).hex()}"]
    options += [f"--setenv={name}={os.environ[name]}" for name in _PASSED_ON if name in os.environ]
    if role == "recorder":
        options.append(f"--property=MemoryMax={_MEMORY_CAP}")
    words = [_SYSTEMD_RUN, *options, "--", *(word.replace("$", "$$") for word in command)]
    try:
        pid = os.posix_spawn(_SYSTEMD_RUN, words, os.environ, file_actions=_QUIET)
    except OSError:
        return False
    return os.waitpid(pid, 0)[1] == 0
