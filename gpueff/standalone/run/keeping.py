"""Keeps a command's record in the user's state directory, where `gpueff JOBID` finds it."""

import contextlib
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from gpueff.base.errors import GpueffError
from gpueff.model.record import NodeRecord
from gpueff.spool.own import OwnDirectory
from gpueff.standalone.record.place import Place

T = TypeVar("T")
HOME_PATIENCE_S = 2.0


def within(seconds: float, work: Callable[[], T]) -> T:
    """What `work` returns or raises, or GpueffError if it takes longer: a home on NFS can hang."""
    answers: queue.SimpleQueue[T | Exception] = queue.SimpleQueue()

    def answer() -> None:
        try:
            answers.put(work())
        except Exception as error:
            answers.put(error)

    # A thread that is left behind must take none of the signals that are meant for the command.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        threading.Thread(target=answer, daemon=True).start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        found = answers.get(timeout=seconds)
    except queue.Empty:
        raise GpueffError(f"{OwnDirectory().root} does not answer") from None
    if isinstance(found, Exception):
        raise found
    return found


class Keeper:
    """Saves one command's records, each in place of the last."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._saving: threading.Thread | None = None
        self.part = f"run.{os.getpid()}.{time.time_ns() // 1000:x}"

    def save(self, record: NodeRecord) -> None:
        who = self._place.new_record()
        record = replace(
            record,
            cluster=who.cluster,
            job_id_raw=who.job_id_raw,
            user=who.user,
            partition=who.partition,
            restarts=who.restarts,
        )
        job = self._place.job(record)
        if self._place.in_srun_step:  # A step may have only some of the job's GPUs and CPUs.
            job = replace(job, gpu_count=None, cpus=None, cpus_requested=None, ram_mib=None)
        OwnDirectory().save(record, job, self.part)

    def checkpoint(self, record: NodeRecord) -> None:
        """Saves in the background, unless the last save still hangs."""
        if self._saving is None:
            threading.Thread(target=OwnDirectory().prune, daemon=True).start()
        elif self._saving.is_alive():
            return
        self._saving = threading.Thread(target=self._save_quietly, args=(record,), daemon=True)
        self._saving.start()

    def _save_quietly(self, record: NodeRecord) -> None:
        with contextlib.suppress(OSError, GpueffError):  # The last save says what is wrong.
            self.save(record)
