"""The demo's jobs, and recording one with the real recorder's loop on a fast clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.model.workload import script_workload
from gpueff.settings.recording import Recorder
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.recorder.recording import Recording
from gpueff.standalone.demo import cluster
from gpueff.standalone.demo.gpu import (
    FastClock,
    SimulatedGpu,
    SimulatedSlice,
    Workload,
    idle,
    steady,
)

_UIDS = {"alice": 2001, "bob": 2002}
_CPUS_PER_GPU = 4


@dataclass
class Script:
    job_id: int
    user: str
    name: str
    elapsed_s: int
    workloads: Sequence[Workload]  # One for each GPU.
    state: str = "COMPLETED"
    batch: bool = True
    on_slice: bool = False
    time_limit_s: int = 8 * 3600


def scripts() -> list[Script]:
    """The demo's jobs. The first is the one that it shows in full."""
    one_of_four = [steady(88, 30_500, 20), idle, idle, idle]
    return [
        Script(48213, "alice", "train", 22_360, [steady(10, 4096, 45)]),
        Script(48214, "alice", "sweep", 3_010, one_of_four),
        Script(48215, "bob", "bash", 14_400, [steady(75, 21_000, 30, 1500)], "TIMEOUT", False),
        Script(48216, "bob", "finetune", 5_430, [steady(95, 71_200, 60)]),
    ]


def earlier_runs() -> list[Script]:
    """The runs of the first job's script that came before it."""
    return [
        Script(48102, "alice", "train", 21_870, [steady(10, 4040, 45)]),
        Script(48160, "alice", "train", 22_710, [steady(10, 4070, 45)]),
    ]


def changed_workload() -> dict[int, Script]:
    """The runs of a script whose user followed the advice, by how many days ago they ended."""
    whole, on_slice = [steady(9, 3100, 45)], [steady(55, 3100, 45)]
    return {
        16: Script(47310, "alice", "embed", 3_580, whole),
        14: Script(47420, "alice", "embed", 3_710, whole),
        12: Script(47560, "alice", "embed", 3_490, whole),
        9: Script(47730, "alice", "embed", 4_420, on_slice, on_slice=True),
        6: Script(47905, "alice", "embed", 4_280, on_slice, on_slice=True),
    }


def next_run(time_limit_s: int) -> Script:
    """The run of that script after `gpueff fix`."""
    workloads = [steady(60, 4096, 45)]
    return Script(48250, "alice", "train", 29_100, workloads, "COMPLETED", True, True, time_limit_s)


def simulate(script: Script, end: int) -> Run:
    job, clock = _job(script, end), FastClock()
    record = NodeRecord(
        job.cluster, script.job_id, job.nodes[0], _UIDS[script.user], job.start or 0
    )
    record.user, record.partition, record.ended_by = job.user, job.partition, "epilog"
    record.driver, record.identified_by = "simulated", "they are simulated"
    gpus = [
        SimulatedSlice(cluster.a100_slice(i), load, clock)
        if script.on_slice
        else SimulatedGpu(cluster.a100(i), load, clock)
        for i, load in enumerate(script.workloads)
    ]

    def wait(seconds: float) -> bool:
        clock.sleep(min(seconds, script.elapsed_s - clock.now_s()))
        return clock.now_s() >= script.elapsed_s

    recording = Recording(record, gpus, clock, lambda _: Owner.THIS_JOB)
    recording.run(wait, Recorder.interval_s)
    return Run(job, [recording.record()])


def _job(script: Script, end: int) -> Job:
    count, start = len(script.workloads), end - script.elapsed_s
    partition, uid = "mig" if script.on_slice else "gpu", _UIDS[script.user]
    path = f"/home/{script.user}/{script.name}.sh"
    return Job(
        cluster=cluster.CLUSTER,
        job_id=str(script.job_id),
        job_id_raw=script.job_id,
        user=script.user,
        uid=uid,
        name=script.name,
        state=script.state,
        account="research",
        partition=partition,
        qos="normal",
        submit=start - cluster.WAIT_S[partition],
        start=start,
        end=end,
        elapsed_s=script.elapsed_s,
        time_limit_s=script.elapsed_s if script.state == "TIMEOUT" else script.time_limit_s,
        nodes=[cluster.SLICE_NODE if script.on_slice else cluster.NODE],
        cpus=_CPUS_PER_GPU * count,
        cpu_time_s=0.96 * script.elapsed_s,
        ram_mib=32768.0 * count,
        ram_used_mib=6250.0,
        gpu_count=count,
        gpu_types={cluster.SLICE if script.on_slice else "a100": count},
        gpus_requested=count,
        batch=script.batch,
        workload=script_workload(cluster.CLUSTER, uid, path) if script.batch else None,
    )
