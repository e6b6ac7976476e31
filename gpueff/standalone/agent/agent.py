"""Runs on a node as the user, and answers each line on its standard input with a frame.

It sends nothing unasked, so a stopped watcher cannot block it, and it ends with its input.
"""

import argparse
import contextlib
import os
import select
import threading
import time
from dataclasses import replace

from gpueff.base.errors import GpueffError
from gpueff.base.proc import job_of, uid_of
from gpueff.model.record import NodeRecord
from gpueff.reports.live.frames import Frame, GpuNow, as_lines
from gpueff.settings.load import load_settings
from gpueff.slurm.job_environment import node_name
from gpueff.slurm_hooks.devices import details, selection
from gpueff.slurm_hooks.devices.library import Nvml, NvmlError
from gpueff.slurm_hooks.devices.nvml import NvmlGpu
from gpueff.slurm_hooks.devices.owners import Owner, owner_of
from gpueff.slurm_hooks.devices.readings import SteadyClock
from gpueff.slurm_hooks.recorder.recording import Recording
from gpueff.spool.local import NodeDirectory
from gpueff.spool.own import OwnDirectory
from gpueff.standalone.agent.sampling import describe, look_at

# A login node that crashes closes no connection.
PATIENCE_S = 600.0
_POLL_S = 1.0
_WARM_UP_S = 0.5  # Use per process, and GPM, need two readings some time apart.


class Agent:
    def __init__(self, args: argparse.Namespace, asked: threading.Event) -> None:
        self._job: int = args.job
        self._shared: bool = args.shared
        self._asked = asked
        self._settings = load_settings(args.config if os.path.exists(args.config) else None)
        node = node_name(os.environ)
        self._directory = NodeDirectory(self._settings.paths.local_dir, node)
        self._job_names = (str(self._job), job_of(os.getpid()) or str(self._job))
        self._cluster = os.environ.get("SLURM_CLUSTER_NAME", "")
        self._frame = Frame(node)
        self._nvml: Nvml | None = None
        self._gpus: list[NvmlGpu] = []
        self._opened_for: set[str | None] = set()  # The UUIDs that were last looked for.
        self._recording: Recording | None = None
        self._is_polling = False  # Its own recording needs the handles to stay as they are.
        self._sent: NodeRecord | None = None

    def serve(self) -> None:
        with contextlib.ExitStack() as stack:
            try:
                if self._job:
                    gres = selection.node_gres(self._settings, self._cluster, self._frame.node)
                    selection.measurable([], gres)
                nvml = self._nvml = stack.enter_context(Nvml())
                self._frame.driver, self._frame.cuda = nvml.driver, details.cuda_version()
                if self._snapshot() is None:
                    self._recording = self._own_recording(nvml)
            except GpueffError as error:
                self._frame.problem = str(error)
                self._open(set())
            recording = self._recording
            self._is_polling = recording is not None
            self._look(self._record())
            time.sleep(_WARM_UP_S)
            if recording:
                recording.poll()
                recording.run(self._answer_for, _POLL_S)
            self._is_polling = False
            while True:
                self._answer_for(PATIENCE_S)

    def _open(self, uuids: set[str | None]) -> None:
        """Leaves only these GPUs open, since an open card cannot be reset for another job."""
        self._gpus, self._opened_for = [], uuids
        if self._nvml:
            try:
                found = [gpu for gpu in self._nvml.gpus() if gpu.uuid in uuids] if uuids else []
                self._gpus = self._nvml.keep_only(found)
            except NvmlError as error:
                self._frame.problem = str(error)

    def _snapshot(self) -> NodeRecord | None:
        record = self._directory.snapshot(self._job) if self._job else None
        if self._job and record is None:
            record = OwnDirectory().checkpoint(self._cluster.lower(), self._job, self._frame.node)
        return record if record and record.gpus and not record.ended_by else None

    def _own_recording(self, nvml: Nvml) -> Recording:
        node = self._frame.node
        record = NodeRecord(self._cluster, self._job, node, os.getuid(), time.time())
        if self._job:
            chosen = selection.select_in_step(nvml, self._settings, os.environ, node)
            self._gpus, record.gpus = nvml.keep_only(chosen.gpus), chosen.lost
        else:
            self._gpus = nvml.gpus()
        if not (self._gpus or record.gpus):
            raise NvmlError("NVML shows no GPU")
        self._opened_for = {gpu.uuid for gpu in self._gpus}
        clock = SteadyClock(time.monotonic())
        gpus = [gpu.another_reader() for gpu in self._gpus]
        return Recording(record, gpus, clock, self._owner, self._shared, joins_late=True)

    def _owner(self, pid: int) -> Owner:
        owner = owner_of(pid, self._job_names) if self._job else Owner.THIS_JOB
        # A process that the user started over ssh is in no job, but on this job's own GPU.
        if owner is Owner.UNKNOWN and not self._shared and uid_of(pid) == os.getuid():
            return Owner.THIS_JOB
        return owner

    def _record(self) -> NodeRecord | None:
        """The record to send: the recorder's once there is one, else the agent's own."""
        if snapshot := self._snapshot():
            self._frame.from_recorder, self._recording = True, None
            uuids = {gpu.device.uuid for gpu in snapshot.gpus}
            if uuids != self._opened_for and not self._is_polling:
                self._open(uuids)
            if self._gpus:
                self._frame.problem = None
        return snapshot or (self._recording.record() if self._recording else self._sent)

    def _look(self, record: NodeRecord | None) -> list[GpuNow]:
        uuids = {gpu.device.uuid for gpu in record.gpus} if record else set()
        found = []
        for gpu in self._gpus:
            if gpu.uuid in uuids:
                now = look_at(gpu, self._owner, self._shared)
                for process in now.processes or ():
                    describe(process)
                found.append(replace(now, fan_pct=details.fan_pct(gpu), pstate=details.pstate(gpu)))
        return found

    def _answer_for(self, seconds: float) -> bool:
        """Answers for that long; True once the agent's own recording is not needed any more."""
        end_s = time.monotonic() + seconds
        while (left_s := end_s - time.monotonic()) > 0 and self._asked.wait(left_s):
            self._asked.clear()
            record = self._record()
            news = None if record == self._sent else record
            frame = replace(self._frame, record=news, gpus=self._look(record))
            for line in as_lines(frame, int(os.environ.get("SLURM_PROCID", "0"))):
                os.write(1, line)
            self._sent = record
        return self._recording is None


def _listen(asked: threading.Event, patience_s: float) -> None:
    while select.select([0], [], [], patience_s)[0] and os.read(0, 4096):
        asked.set()
    os._exit(0)  # The other thread may hang in NVML.


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--job", type=int, default=0, help="the raw id; 0 is this whole machine")
    parser.add_argument("--config", default="")
    parser.add_argument("--shared", action="store_true")
    parser.add_argument("--patience-s", type=float, default=PATIENCE_S)
    args, asked = parser.parse_args(arguments), threading.Event()
    threading.Thread(target=_listen, args=(asked, args.patience_s), daemon=True).start()
    try:
        Agent(args, asked).serve()
    except GpueffError as error:
        raise SystemExit(str(error)) from None
