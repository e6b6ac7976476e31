"""Runs of many kinds, and their screens."""

from gpueff.model.comment import read_text_comment, text_comment
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.query.judged import judge_group
from gpueff.reports.job.report import group_report
from gpueff.settings.load import settings_from
from gpueff.standalone.demo import cluster
from tests.rigs.builders import make_gpu, make_run

HOSTILE = "=1+1\x1b[2J\nJob ID: 7\u202e"
SLICE_OPTION = "--gres=gpu:1g.10gb:1"


def settings_with(**sections):
    return settings_from(sections, "/nonexistent")


def group_of(*runs, **sections):
    return judge_group(list(runs), cluster.inventory(), settings_with(**sections))


def screen(*runs, **sections):
    return group_report(group_of(*runs, **sections), settings_with(**sections))


def words(text):
    """Without the line breaks of wrapping."""
    return " ".join(text.split())


def task(number, *phases, **job):
    return make_run(make_gpu(*phases), job_id=f"200_{number}", job_id_raw=300 + number, **job)


def a100_slice():
    name = "NVIDIA A100-SXM4-80GB MIG 1g.10gb"
    gpu = make_gpu((3600, None, 3000), name=name, mem_total_mib=9728, slice_profile="1g.10gb")
    gpu.unmeasured = {"utilization": "the driver gives none for this slice"}
    return gpu


def hopper():
    gpu = make_gpu((3600, 60, 30000), name="NVIDIA H100 80GB HBM3", mem_total_mib=81559)
    gpu.sm_pct, gpu.tensor_pct, gpu.dram_pct = 40.0, 12.0, 20.0
    return gpu


def from_comment(run):
    return read_text_comment(run.job, text_comment(run))


def unrecorded(**job):
    return Run(make_run(**job).job)


def queued(job_id="5", state="PENDING", **job):
    return Run(Job("lab", job_id, 5, user="alice", state=state, **job))


def every_kind():
    """Each list is what one job id stands for."""
    eight = [make_gpu((30 * 86400, 12 * i, 9000 * i), index=i) for i in range(8)]
    return [
        [make_run()],
        [make_run(name=HOSTILE * 20, batch=False)],
        [make_run(hopper(), a100_slice(), nodes=["a-node-with-a-very-long-name.example.org"])],
        [make_run(a100_slice())],
        [make_run(*eight, *eight, job_id_raw=12345678, cpus=256, ram_mib=2e6, ram_used_mib=1e6)],
        [make_run(nodes=[f"n{i}" for i in range(1, 200)], gpu_count=199)],
        [make_run(end=None, state="RUNNING")],
        [from_comment(make_run(hopper(), hopper()))],
        [task(number, (60, 0, 0)) for number in range(30)],
        [unrecorded()],
        [queued()],
    ]
