"""Starts a program of ours that outlives the hook."""

import os
import sys

from gpueff.spool.local import NodeDirectory

_SYSTEMD_RUN = "/usr/bin/systemd-run"
_PASSED_ON = ("SLURM_CONF", "LD_LIBRARY_PATH")
_QUIET = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_RDWR, 0) for descriptor in (0, 1, 2)]
# Courier's and shipper's own limits cannot help if Python hangs while it starts.
_SHIPPER_LIMIT = ("/usr/bin/timeout", "-s", "KILL", "3600")
_MEMORY_CAP = "256M"  # One driver made its clients take 52 GB.
# The courier has `-c`, since `-m` alone would make it a quarter larger.
_COURIER_OR_SHIPPER = (
    '"$0" -I -c "from gpueff.slurm_hooks.shipper.courier import main; main()" "$@"'
    ' || exec "$0" -I -m gpueff.hook shipper "$1" "$2" "$3"'
)


def start_recorder(config: str, node: NodeDirectory, job_id_raw: int) -> None:
    _detach("recorder", [*_module("recorder", config, node), str(job_id_raw)])


def start_shipper(config: str, node: NodeDirectory) -> None:
    _detach("shipper", [*_SHIPPER_LIMIT, *_module("shipper", config, node)])


def start_courier(config: str, node: NodeDirectory, errand: list[str]) -> None:
    _detach("shipper", courier_command(config, node, errand))


def courier_command(config: str, node: NodeDirectory, errand: list[str]) -> list[str]:
    shell = ["/bin/sh", "-c", _COURIER_OR_SHIPPER, sys.executable]
    return [*_SHIPPER_LIMIT, *shell, config, node.local_dir, node.node, *errand]


def _module(name: str, config: str, node: NodeDirectory) -> list[str]:
    python = [sys.executable, "-I", "-m", "gpueff.hook", name]
    return [*python, config, node.local_dir, node.node]


def _detach(role: str, command: list[str]) -> None:
    """As a transient unit where systemd runs, which also escapes the cgroup of RunInJob."""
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
