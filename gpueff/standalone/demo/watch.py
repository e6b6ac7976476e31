"""Scenes of a made-up job on simulated GPUs, through the real recorder and advice."""

import time
from dataclasses import replace

from gpueff.advice.judge import judge
from gpueff.inventory.model import Inventory
from gpueff.model.job import Job
from gpueff.model.record import Device, NodeRecord
from gpueff.reports.live.frames import Frame
from gpueff.reports.live.pace import Pace
from gpueff.reports.live.scene import Scenes, scene_of
from gpueff.settings.load import settings_from
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import Activity, Reading
from gpueff.slurm_hooks.recorder.recording import Recording
from gpueff.standalone.agent.sampling import look_at
from gpueff.standalone.demo import cluster
from gpueff.standalone.demo.gpu import FastClock, SimulatedGpu, idle, steady

_ELAPSED_S = 2710
_SM_SHARE, _TENSOR_SHARE = 0.8, 0.45  # Of the busy time.


class _GpuWithGpm(SimulatedGpu):
    def read(self, steady: bool = False, busy: bool = False) -> Reading:
        pct = self.utilization_pct() or 0
        activity = Activity(pct, _SM_SHARE * pct, _TENSOR_SHARE * pct, None)
        return replace(super().read(steady, busy), activity=activity)


def _h100(index: int) -> Device:
    return Device(f"GPU-{index}", "NVIDIA H100 80GB HBM3", 81559, 700.0, "9.0", index, index)


def demo_scenes(pace: Pace) -> Scenes:
    settings, inventory, clock = settings_from({}), Inventory(cluster.CLUSTER), FastClock()
    loads = [steady(85, 61_200, 420, swing=0.9), steady(55, 38_400, 420, swing=0.9), idle, idle]
    gpus = [_GpuWithGpm(_h100(index), load, clock) for index, load in enumerate(loads)]
    job = Job(cluster.CLUSTER, "48217", 48217, "alice", name="simulated", state="RUNNING")
    job.nodes, job.gpu_count, job.time_limit_s = [cluster.NODE], len(gpus), 8 * 3600
    record = NodeRecord(job.cluster, job.job_id_raw, cluster.NODE, 0, time.time() - _ELAPSED_S)
    recording = Recording(record, gpus, clock, lambda _: Owner.THIS_JOB)
    began_s = time.monotonic() - _ELAPSED_S
    while not pace.stopped.is_set():
        while (behind_s := time.monotonic() - began_s - clock.now_s()) > 0.01:
            clock.sleep(min(behind_s, settings.recorder.interval_s))
            recording.poll()
        frame = Frame(cluster.NODE, recording.record(), True, "570.86.15", "12.8")
        for rank, gpu in enumerate(gpus):
            frame.gpus.append(replace(look_at(gpu, lambda _: Owner.THIS_JOB), pstate=0))
            for process in frame.gpus[-1].processes or ():
                process.pid += rank
                process.user, process.command = job.user, f"python train.py --local-rank={rank}"
        scene = scene_of(replace(job, elapsed_s=round(clock.now_s())), [(frame, 0)], job.nodes)
        scene.verdict = judge(scene.run, inventory, settings)
        yield scene
        pace.next_turn()
