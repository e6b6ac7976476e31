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

from reports.job_environment import node_name
from reports.watch.frames import Frame, GpuNow, as_lines
from reports.watch.sampling import describe, look_at, uid_of
from slurm_hooks.config.settings import load_settings
from slurm_hooks.errors import GpueffError
from slurm_hooks.gpu import details
from slurm_hooks.gpu.library import Nvml, NvmlError
from slurm_hooks.gpu.nvml import NvmlGpu
from slurm_hooks.gpu.owners import Owner, job_of, owner_of
from slurm_hooks.gpu.readings import SteadyClock
from slurm_hooks.measure.recording import Recording
from slurm_hooks.node import selection
from slurm_hooks.node.local import NodeDirectory
from slurm_hooks.records.node import NodeRecord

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
        self._frame = Frame(node)
        self._gpus: list[NvmlGpu] = []
        self._recording: Recording | None = None
        self._sent: NodeRecord | None = None

    def serve(self) -> None:
        with contextlib.ExitStack() as stack:
            try:
                nvml = stack.enter_context(Nvml())
                self._frame.driver, self._frame.cuda = nvml.driver, details.cuda_version()
                self._gpus = nvml.gpus()
                if self._snapshot() is None:
                    self._recording = self._own_recording(nvml)
            except GpueffError as error:
                self._frame.problem = str(error)
            self._look(self._record())
            time.sleep(_WARM_UP_S)
            if self._recording:
                self._recording.poll()
                self._recording.run(self._answer_for, _POLL_S)
            while True:
                self._answer_for(PATIENCE_S)

    def _snapshot(self) -> NodeRecord | None:
        record = self._directory.snapshot(self._job) if self._job else None
        return record if record and record.gpus and not record.ended_by else None

    def _own_recording(self, nvml: Nvml) -> Recording:
        gpus = self._given_gpus(nvml) if self._job else nvml.gpus()
        if not gpus:
            raise NvmlError("NVML shows no GPU")
        cluster = os.environ.get("SLURM_CLUSTER_NAME", "")
        record = NodeRecord(cluster, self._job, self._frame.node, os.getuid(), time.time())
        clock = SteadyClock(time.monotonic())
        return Recording(record, gpus, clock, self._owner, self._shared, joins_late=True)

    def _given_gpus(self, nvml: Nvml) -> list[NvmlGpu]:
        """Those that Slurm gave this step. A cgroup renumbers CUDA_VISIBLE_DEVICES."""
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
        uuids = visible if "-" in visible else ""
        positions = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS", "")
        wanted = selection.requested_gpus(uuids, positions)
        if not wanted:
            raise GpueffError("Slurm names no GPU of the job here")
        if len(wanted) == len(self._gpus):  # The node has no others, or a cgroup hides them.
            return nvml.gpus()
        node, cluster = self._frame.node, os.environ.get("SLURM_CLUSTER_NAME", "")
        gres = selection.site_gres(self._settings, cluster, node)
        order = selection.configured_order(self._settings, node)
        return selection.select(nvml, wanted, gres, order).gpus

    def _owner(self, pid: int) -> Owner:
        owner = owner_of(pid, self._job_names) if self._job else Owner.THIS_JOB
        # A process that the user started over ssh is in no job, but on this job's own GPU.
        if owner is Owner.UNKNOWN and not self._shared and uid_of(pid) == os.getuid():
            return Owner.THIS_JOB
        return owner

    def _record(self) -> NodeRecord | None:
        """The recorder's, from when there is one."""
        if snapshot := self._snapshot():
            self._frame.from_recorder, self._recording = True, None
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
        """True once the agent's own recording is not needed any more."""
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


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--job", type=int, default=0, help="the raw id; 0 is this whole machine")
    parser.add_argument("--config", default="")
    parser.add_argument("--shared", action="store_true")
    parser.add_argument("--patience-s", type=float, default=PATIENCE_S)
    args, asked = parser.parse_args(), threading.Event()
    threading.Thread(target=_listen, args=(asked, args.patience_s), daemon=True).start()
    try:
        Agent(args, asked).serve()
    except GpueffError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
