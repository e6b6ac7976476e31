"""Ends a job's recording. It only renames and removes, so it works on a full disk too."""

import contextlib
import fcntl
import os
import signal
import time

from gpueff.base.files import remove, try_lock
from gpueff.base.proc import find_stepd
from gpueff.spool.local import CHECKPOINT, RECORDER_LOCK, START, STOP, NodeDirectory

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}  # Each ends a recorder in order.
_AFTER_KILL_S = 0.3
_START_UP_S = 60  # A recorder that has not taken its lock by then never will.


def finish(node: NodeDirectory, job_id_raw: int, wait_s: float) -> bool:
    """Moves the last record to the outbox. False if there was none, as on a second Epilog."""
    directory = node.job(job_id_raw)
    try:
        # The mark comes first: a recorder that is still starting looks for it after locking.
        os.rename(os.path.join(directory, START), os.path.join(directory, STOP))
    except FileNotFoundError:
        if not os.path.isdir(directory):
            return False
    with contextlib.suppress(FileNotFoundError):
        _stop_recorder(os.path.join(directory, RECORDER_LOCK), wait_s)
    moved = _move_record(directory, node.final_path(job_id_raw))
    discard(node, job_id_raw)
    return moved


def _is_free(lock: int, wait_s: float = 0.0) -> bool:
    """Whether no recorder holds it. Asked with a shared lock, so that two askers do not collide."""
    return try_lock(lock, wait_s, fcntl.LOCK_SH)


def _stop_recorder(lock_path: str, wait_s: float) -> None:
    with open(lock_path, "rb", buffering=0) as lock:
        for signal_number, patience_s in (
            (signal.SIGTERM, wait_s),
            (signal.SIGKILL, _AFTER_KILL_S),
        ):
            if _is_free(lock.fileno()):
                return
            # The lock is held, so the pid in it is still the recorder's.
            pid = os.pread(lock.fileno(), 16, 0).strip()
            if pid.isdigit() and int(pid) > 1:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal_number)
            if _is_free(lock.fileno(), patience_s):
                return


def _move_record(directory: str, target: str) -> bool:
    for name in (CHECKPOINT, STOP):
        path = os.path.join(directory, name)
        with contextlib.suppress(FileNotFoundError):
            if os.path.getsize(path):  # A power cut can leave a file empty.
                if name == CHECKPOINT:
                    # Else a second Epilog or a shipper could send it after, and over, the readings.
                    remove(os.path.join(directory, STOP))
                os.rename(path, target)
                return True
    return False


def discard(node: NodeDirectory, job_id_raw: int) -> None:
    directory = node.job(job_id_raw)
    with contextlib.suppress(OSError):
        for name in os.listdir(directory):
            remove(os.path.join(directory, name))
        os.rmdir(directory)
    remove(node.live_path(job_id_raw))
    remove(node.snapshot_path(job_id_raw))
    remove(node.mark_path(job_id_raw))
    remove(node.history_path(job_id_raw))


def is_recording(node: NodeDirectory, job_id_raw: int) -> bool:
    """Whether the job's recorder runs, or may be about to."""
    directory = node.job(job_id_raw)
    try:
        with open(os.path.join(directory, RECORDER_LOCK), "rb", buffering=0) as lock:
            if lock.read(16).strip():
                return not _is_free(lock.fileno())
        return abs(time.time() - os.path.getmtime(directory)) < _START_UP_S
    except FileNotFoundError:
        return False


def finish_abandoned(node: NodeDirectory) -> None:
    """Ships what was measured of jobs that are gone and had no Epilog, as after a reboot."""
    for name in filter(str.isdigit, os.listdir(node.jobs)):
        with contextlib.suppress(FileNotFoundError):
            age_s = abs(time.time() - os.path.getmtime(node.job(int(name))))
            begun = os.path.exists(os.path.join(node.job(int(name)), CHECKPOINT))
            if (begun or age_s > _START_UP_S) and not (
                is_recording(node, int(name)) or find_stepd((name,))
            ):
                finish(node, int(name), wait_s=0)
