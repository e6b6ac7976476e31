"""Records the job's GPUs on this node into the user's own directory."""

import functools
import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from gpueff.base import proc
from gpueff.base.errors import GpueffError, cause_of
from gpueff.model.record import NodeRecord
from gpueff.reports.job.job_output import ends_out_of_memory
from gpueff.settings.load import Settings
from gpueff.slurm.job_environment import has_gpu_shares
from gpueff.slurm_hooks.devices import selection
from gpueff.slurm_hooks.devices.owners import Owner, owner_of
from gpueff.slurm_hooks.devices.readings import SteadyClock
from gpueff.slurm_hooks.recorder.recording import Recording
from gpueff.slurm_hooks.recorder.steps import StepWatch
from gpueff.spool.own import OwnDirectory
from gpueff.standalone.record.place import Place

_LAST_POLL_S = 2.0  # The longest that the job's end waits for the driver and the home directory.


class OwnRecorder:
    """Works in a thread, which its process can leave behind: NVML and NFS can both hang."""

    def __init__(
        self,
        settings: Settings,
        place: Place,
        job_name: str | None,
        part: str = "",
        output: str = "",
    ) -> None:
        """`job_name` is the job as /proc names it, and `output` the file with its errors."""
        self._settings = settings
        self._place = place
        self._part = part
        self._output = output
        self._job_names = tuple(filter(None, (str(place.job_id_raw), job_name)))
        self._shared = has_gpu_shares(place.environ)
        self._directory = OwnDirectory()
        self._stopped = threading.Event()
        self._finished = threading.Event()

    def start(self, on_ready: Callable[[str], None]) -> None:
        """`on_ready` is called once: with what is wrong, or with "" when the recording runs."""
        threading.Thread(target=self._work, args=(on_ready,), daemon=True).start()

    @property
    def has_finished(self) -> bool:
        return self._finished.is_set()

    def stop(self) -> None:
        self._stopped.set()
        self._finished.wait(_LAST_POLL_S)

    def _work(self, on_ready: Callable[[str], None]) -> None:
        record = self._place.new_record()
        try:
            record.problem = "NVML did not answer"
            self._save(record)
            threading.Thread(target=self._directory.prune, daemon=True).start()
            self._follow(record, on_ready)
        except Exception as error:
            if record.problem:  # Else the last checkpoint stands.
                self._save(replace(record, problem=cause_of(error), ended_by="job-gone"))
                on_ready(f"GPU use is not recorded on {record.node}: {cause_of(error)}")
        finally:
            self._finished.set()

    def _follow(self, record: NodeRecord, on_ready: Callable[[str], None]) -> None:
        # NVIDIA's bindings may be missing or broken, which is a problem like any other.
        from gpueff.slurm_hooks.devices.library import Nvml
        from gpueff.slurm_hooks.recorder.other_gpus import OtherGpuSearch
        from gpueff.standalone.run.watched import check_vendor

        settings, environ = self._settings, self._place.environ
        clock = SteadyClock(time.monotonic() - (time.time() - record.start))
        check_vendor(settings, environ)
        with Nvml() as nvml:
            chosen = selection.select_in_step(nvml, settings, environ, record.node)
            search = OtherGpuSearch([gpu.uuid for gpu in chosen.others], self._job_names)
            gpus = nvml.keep_only(chosen.gpus)
            if not (gpus or chosen.lost):
                raise GpueffError("NVML shows no GPU")
            pids = {process.pid for gpu in gpus for process in gpu.processes() or ()}
            is_late = any(self._owner(pid) is Owner.THIS_JOB for pid in pids)
            steps = StepWatch(clock, proc.exists)  # Only root can tell more of a slurmstepd.
            shareable = self._shared or chosen.shareable
            recording = Recording(record, gpus, clock, self._owner, shareable, is_late, steps.find)
            record.driver, record.gpus = nvml.driver, chosen.lost
            record.identified_by, record.problem = chosen.how, None
            on_ready(self._save(recording.record()))  # A full home may have room again later.

            def checkpoint() -> None:
                if not all(tracker.saw_own_process for tracker in recording.trackers):
                    search.look(clock.now_s())
                record.worked_elsewhere = search.found()
                self._save(recording.record())

            wait = functools.partial(steps.wait, self._stopped.wait)
            recording.run(wait, settings.recorder.interval_s, checkpoint)
            self._save(replace(recording.record(), ended_by="job-gone"))

    def _owner(self, pid: int) -> Owner:
        owner = owner_of(pid, self._job_names)
        # Under hidepid, or over ssh, the user's own process shows no job.
        if owner is Owner.UNKNOWN and not self._shared and proc.uid_of(pid) == os.getuid():
            return Owner.THIS_JOB
        return owner

    def _save(self, record: NodeRecord) -> str:
        """Saves the record, and returns what went wrong, if anything."""
        # Slurm may kill us with the script, so each idle poll may be the last.
        if record.ended_by or any(gpu.usage.idle_streak_s for gpu in record.gpus):
            record.out_of_memory = ends_out_of_memory(self._output, record)
        try:
            self._directory.save(record, self._place.job(record), self._part)
        except (OSError, GpueffError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            return f"cannot save this job's GPU use in {self._directory.root}: {cause}"
        return ""
