"""Records one job: polls its GPUs, saves checkpoints, and notices the job's end."""

import contextlib
import functools
import json
import os
import signal
from dataclasses import dataclass, replace

from slurm_hooks.collect.names import live_path
from slurm_hooks.config.settings import Settings, load_settings
from slurm_hooks.errors import GpueffError
from slurm_hooks.files import remove, try_lock, write_atomically
from slurm_hooks.gpu.nvml import Nvml
from slurm_hooks.gpu.owners import Owner, owner_of
from slurm_hooks.gpu.readings import SteadyClock
from slurm_hooks.log import log
from slurm_hooks.measure.recording import Recording
from slurm_hooks.node import detach, finish, selection
from slurm_hooks.node.local import CHECKPOINT, RECORDER_LOCK, START, STOP, NodeDirectory
from slurm_hooks.node.presence import Presence
from slurm_hooks.records.codec import RecordError, encode
from slurm_hooks.records.node import NodeRecord
from slurm_hooks.shapes import build

_RESERVE = "reserve"  # Disk space that is given back for the last checkpoint.
_RESERVE_BYTES_PER_GPU = 12 << 10
_FIRST_MINUTE_S = 60.0


@dataclass
class Launch:
    """What the Prolog notes beside the record's own fields."""

    monotonic_start_s: float
    sluid: str
    visible_devices: str
    job_gpus: str


class Recorder:
    """Works inside the job's directory, so that it cannot write into a later run's."""

    def __init__(
        self, settings: Settings, node: NodeDirectory, record: NodeRecord, launch: Launch
    ) -> None:
        self._settings = settings
        self._node = node
        self._record = record
        self._wanted = selection.requested_gpus(launch.visible_devices, launch.job_gpus)
        self._clock = SteadyClock(launch.monotonic_start_s)
        job_names = tuple(filter(None, (str(record.job_id_raw), launch.sluid)))
        self._owner_of = functools.partial(owner_of, job_names=job_names)
        self._presence = Presence(settings.slurm, job_names, settings.recorder.job_check_s)
        self._while_present = record  # The last record from when the job was known to run.
        self._job_gone = False
        self._next_live_s = min(_FIRST_MINUTE_S, settings.recorder.live_interval_s)
        if not os.path.exists(node.cached_inventory):
            self._next_live_s = 0.0  # The courier brings it, and the summary needs it.
        self._next_search_s = 0.0
        self._polled_s = 0.0
        self._disk_failed = False

    def is_wanted(self) -> bool:
        recorder, partition = self._settings.recorder, self._record.partition
        in_pilot = not recorder.partitions or partition in recorder.partitions
        return in_pilot and (bool(self._wanted) or partition in recorder.whole_node_partitions)

    def run(self) -> None:
        record = self._record
        record.problem = "NVML did not answer"
        self._save(record)
        gres = selection.site_gres(self._settings, record.cluster, record.node)
        order = selection.configured_order(self._settings, record.node)
        wanted = selection.with_other_types(
            self._wanted, self._settings, gres, record.job_id_raw, record.node
        )
        try:
            with Nvml() as nvml:
                record.driver = nvml.driver
                self._follow(selection.select(nvml, wanted, gres, order))
        except GpueffError as error:
            self._save(replace(record, problem=str(error)))
            log("warning", "job not measured", job=record.job_id_raw, reason=str(error))

    def _follow(self, chosen: selection.Selection) -> None:
        record, clock = self._record, self._clock
        recording = Recording(record, chosen.gpus, clock, self._owner_of, chosen.shareable)
        record.identified_by, record.problem = chosen.how, None
        self._while_present = recording.record()
        self._save(self._while_present)
        with contextlib.suppress(OSError), open(_RESERVE, "wb") as reserve:
            os.posix_fallocate(reserve.fileno(), 0, _RESERVE_BYTES_PER_GPU * len(chosen.gpus))
        recording.run(
            self._wait,
            self._settings.recorder.interval_s,
            lambda: self._after_poll(recording, chosen),
        )
        remove(_RESERVE)
        if self._job_gone:
            # Whatever the GPUs did after that may be the next job's.
            self._save(replace(self._while_present, ended_by="job-gone"))
        else:
            ended_by = "epilog" if os.path.exists(STOP) else "abandoned"
            self._save(replace(recording.record(), ended_by=ended_by))

    def _wait(self, seconds: float) -> bool:
        return self._job_gone or signal.sigtimedwait(finish.STOP_SIGNALS, seconds) is not None

    def _after_poll(self, recording: Recording, chosen: selection.Selection) -> None:
        now_s = self._clock.now_s()
        if now_s >= self._next_search_s and not self._record.worked_elsewhere:
            self._next_search_s = now_s + min(now_s / 2, _FIRST_MINUTE_S)
            if not all(tracker.saw_own_process for tracker in recording.trackers):
                strays = [each for gpu in chosen.others for each in gpu.processes() or ()]
                owners = {self._owner_of(process.pid) for process in strays}
                self._record.worked_elsewhere = Owner.THIS_JOB in owners
        record = recording.record()
        is_idle = all(gpu.usage.idle_streak_s or not gpu.usage.covered_s for gpu in record.gpus)
        if is_idle and self._presence.is_suspended():
            suspended_s = round(record.suspended_s + now_s - self._polled_s, 3)
            record.suspended_s = self._record.suspended_s = suspended_s
        self._polled_s = now_s
        content = self._save(record)
        present = self._presence.check(now_s)
        # Without either file, the Epilog has been here and gave up waiting.
        self._job_gone = present is False or not (os.path.exists(START) or os.path.exists(STOP))
        if present:
            self._while_present = record
        if now_s >= self._next_live_s and not self._job_gone:
            self._next_live_s = now_s + self._settings.recorder.live_interval_s
            self._send_live(content)

    def _save(self, record: NodeRecord) -> bytes:
        content = encode(record)
        try:
            write_atomically(CHECKPOINT, content)
            snapshot = self._node.snapshot_path(record.job_id_raw)
            write_atomically(snapshot, content, 0o400, reader_uid=record.uid, give_away=True)
        except OSError as error:
            if not self._disk_failed and not isinstance(error, FileNotFoundError):
                log("error", "checkpoint not written", job=record.job_id_raw, error=error.strerror)
            self._disk_failed = True
        return content

    def _send_live(self, content: bytes) -> None:
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:  # Earlier couriers.
                pass
        with contextlib.suppress(OSError):
            finish.finish_abandoned(self._node)  # After a reboot they would wait for this job.
        with contextlib.suppress(OSError, RecordError):
            errand = courier_errand(self._settings, self._record)
            write_atomically(self._node.live_path(self._record.job_id_raw), content)
            detach.start_courier(self._settings.file or "", self._node, errand)

    def close(self) -> None:
        """Does the Epilog's part where none came. The recorder's lock must be free by now."""
        still_ours = os.path.exists(START)
        if self._job_gone and still_ours and finish.finish(self._node, self._record.job_id_raw, 0):
            detach.start_shipper(self._settings.file or "", self._node)


def courier_errand(settings: Settings, record: NodeRecord) -> list[str]:
    """What `courier.deliver` takes after the shipper's arguments."""
    service, root = settings.service, settings.paths.shared_dir
    route = settings.modified_ns, service.account, root, int(service.group_reads)
    return [str(word) for word in (*route, record.job_id_raw, record.uid, live_path(record))]


def record_job(config: str, node: NodeDirectory, job_id_raw: int) -> None:
    os.chdir(node.job(job_id_raw))
    with open(RECORDER_LOCK, "r+b", buffering=0) as lock:
        if not try_lock(lock.fileno(), wait_s=1):
            return
        lock.write(b"%15d\n" % os.getpid())
        # An Epilog that came first has renamed this file.
        with open(START, encoding="utf-8") as stream:
            facts = json.load(stream)
        record = build(NodeRecord, facts)
        try:
            recorder = Recorder(load_settings(config), node, record, build(Launch, facts))
        except GpueffError as error:
            record.problem = "gpueff's configuration is broken on the node"
            write_atomically(CHECKPOINT, encode(record))
            log("error", "job not measured", job=job_id_raw, reason=str(error))
            return
        if not recorder.is_wanted():
            finish.discard(node, job_id_raw)
            return
        recorder.run()
    recorder.close()
