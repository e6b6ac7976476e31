"""Records one job: polls its GPUs, saves checkpoints, and notices the job's end."""

import contextlib
import functools
import os
import signal
from dataclasses import replace

from gpueff.base.errors import GpueffError
from gpueff.base.files import remove, write_atomically
from gpueff.base.log import log_lightly
from gpueff.model.codec import encode
from gpueff.model.record import NodeRecord
from gpueff.slurm_hooks.devices import selection
from gpueff.slurm_hooks.devices.library import Nvml
from gpueff.slurm_hooks.devices.owners import owner_of
from gpueff.slurm_hooks.devices.readings import SteadyClock
from gpueff.slurm_hooks.lifecycle import detach, finish
from gpueff.slurm_hooks.recorder.other_gpus import OtherGpuSearch
from gpueff.slurm_hooks.recorder.plan import Launch, Plan
from gpueff.slurm_hooks.recorder.presence import Presence
from gpueff.slurm_hooks.recorder.recording import Recording
from gpueff.slurm_hooks.recorder.steps import StepWatch
from gpueff.spool.local import CHECKPOINT, RESERVE, START, STOP, NodeDirectory

_RESERVE_BYTES_PER_GPU = 64 << 10
_FIRST_MINUTE_S = 60.0


class Recorder:
    """Records one job. It works in the job's directory, and so cannot write into a later run's."""

    def __init__(self, plan: Plan, node: NodeDirectory, record: NodeRecord, launch: Launch) -> None:
        self._plan = plan
        self._node = node
        self._record = record
        self._clock = SteadyClock(launch.monotonic_start_s)
        self._job_names = tuple(filter(None, (str(record.job_id_raw), launch.sluid)))
        self._presence = Presence(plan.slurm, self._job_names, plan.recorder.job_check_s)
        self._while_present = record  # The last record from when the job was known to run.
        self._job_gone = False
        self._next_live_s = min(_FIRST_MINUTE_S, plan.recorder.live_interval_s)
        if not os.path.exists(node.cached_inventory):
            self._next_live_s = 0.0  # The shipper brings it, and the summary needs it.
        self._polled_s = 0.0
        self._disk_failed = False

    def run(self) -> None:
        record, plan = self._record, self._plan
        record.problem = "NVML did not answer"
        self._save(record)
        try:
            with Nvml() as nvml:
                record.driver = nvml.driver
                chosen = selection.select(nvml, plan.wanted, plan.gres, plan.order)
                self._follow(replace(chosen, gpus=nvml.keep_only(chosen.gpus)))
        except GpueffError as error:
            self._save(replace(record, problem=str(error)))
            log_lightly("warning", "job not measured", job=record.job_id_raw, reason=str(error))

    def _follow(self, chosen: selection.Selection) -> None:
        record, clock = self._record, self._clock
        record.gpus = chosen.lost
        search = OtherGpuSearch([gpu.uuid for gpu in chosen.others], self._job_names)
        owners = functools.partial(owner_of, job_names=self._job_names)
        steps = StepWatch(clock)
        recording = Recording(
            record, chosen.gpus, clock, owners, chosen.shareable, find_step=steps.find
        )
        record.identified_by, record.problem = chosen.how, None
        self._while_present = recording.record()
        self._save(self._while_present)
        with contextlib.suppress(OSError), open(RESERVE, "wb") as reserve:
            os.posix_fallocate(reserve.fileno(), 0, _RESERVE_BYTES_PER_GPU * len(chosen.gpus))
        interval_s = self._plan.recorder.interval_s
        wait = functools.partial(steps.wait, self._wait)
        recording.run(wait, interval_s, lambda: self._after_poll(recording, search))
        record.worked_elsewhere = search.found()
        remove(RESERVE)
        if self._job_gone:
            # Whatever the GPUs did after that may be the next job's.
            self._save(replace(self._while_present, ended_by="job-gone"))
        else:
            ended_by = "epilog" if os.path.exists(STOP) else "abandoned"
            self._save(replace(recording.record(), ended_by=ended_by))

    def _wait(self, seconds: float) -> bool:
        return self._job_gone or signal.sigtimedwait(finish.STOP_SIGNALS, seconds) is not None

    def _after_poll(self, recording: Recording, search: OtherGpuSearch) -> None:
        now_s = self._clock.now_s()
        if not all(tracker.saw_own_process for tracker in recording.trackers):
            search.look(now_s)
        self._record.worked_elsewhere = search.found()
        record = recording.record()
        is_idle = all(gpu.usage.idle_streak_s or not gpu.usage.covered_s for gpu in record.gpus)
        if is_idle and self._presence.is_suspended():
            suspended_s = round(record.suspended_s + now_s - self._polled_s, 3)
            record.suspended_s = self._record.suspended_s = suspended_s
        self._polled_s = now_s
        if self._presence.has_just_ended(now_s):  # Its Epilog may be minutes behind the site's.
            self._job_gone = True
            if self._presence.awaits_epilog:
                self._while_present = record
            return
        present = self._presence.check(now_s)
        record.steps_seen_s = self._record.steps_seen_s = self._presence.steps_seen_s
        content = self._save(record)
        # Without either file, the Epilog has been here and gave up waiting.
        self._job_gone = present is False or not (os.path.exists(START) or os.path.exists(STOP))
        if present:
            self._while_present = record
        if now_s >= self._next_live_s and not self._job_gone:
            self._next_live_s = now_s + self._plan.recorder.live_interval_s
            self._send_live(content)

    def _save(self, record: NodeRecord) -> bytes:
        content = encode(replace(record, out_of_memory=self._node.is_marked(record.job_id_raw)))
        try:
            write_atomically(CHECKPOINT, content)
            snapshot = self._node.snapshot_path(record.job_id_raw)
            write_atomically(snapshot, content, 0o400, reader_uid=record.uid, give_away=True)
        except OSError as error:
            if not self._disk_failed and not isinstance(error, FileNotFoundError):
                log_lightly(
                    "error", "checkpoint not written", job=record.job_id_raw, error=error.strerror
                )
            self._disk_failed = True
        return content

    def _send_live(self, content: bytes) -> None:
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:  # Earlier shippers.
                pass
        with contextlib.suppress(OSError):
            finish.finish_abandoned(self._node)  # After a reboot they would wait for this job.
        with contextlib.suppress(OSError):
            write_atomically(self._node.live_path(self._record.job_id_raw), content)
            detach.start_shipper(self._plan.config, self._node)

    def close(self) -> None:
        """Does the Epilog's part where none came. The recorder's lock must be free by now."""
        still_ours = os.path.exists(START)
        if self._job_gone and still_ours and finish.finish(self._node, self._record.job_id_raw, 0):
            detach.start_shipper(self._plan.config, self._node)
