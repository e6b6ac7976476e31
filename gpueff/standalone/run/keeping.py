"""Keeps a command's record in the user's state directory, where `gpueff JOBID` finds it."""

import contextlib
import os
import threading
import time
from dataclasses import replace

from gpueff.base.errors import GpueffError
from gpueff.model.record import NodeRecord
from gpueff.spool.own import OwnDirectory
from gpueff.standalone.record.place import Place

HOME_PATIENCE_S = 2.0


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
