"""Runs of each shape that a picture must cope with."""

from dataclasses import replace

from gpueff.model.comment import read_text_comment, text_comment
from gpueff.model.run import Run
from gpueff.model.step import Step
from tests.gpueff.advice.sites import verdict_at, with_t4
from tests.rigs.builders import make_gpu, make_run

ADVICE = verdict_at(with_t4(), make_run())
HOSTILE_NAME = "$\\frac{$ <script>alert(1)</script> \x1b[2J"


def interrupted(**job):
    """Idle for 10 minutes, 20 of work, 10 without readings, 20 more of work."""
    phases = (600, 0, 0), (1200, 40, 4096), (600, None, None), (1200, 20, 8192)
    return make_run(make_gpu(*phases), **job)


def several(count, **job):
    """GPU N works at 10 N percent after N idle minutes."""
    return make_run(
        *(
            make_gpu((60 * n, 0, 0), (3600 - 60 * n, 10 * n % 101, 1024 * n), index=n, uuid=f"G{n}")
            for n in range(count)
        ),
        **job,
    )


def two_nodes_one_silent():
    return several(2, nodes=["n1", "n2"], gpu_count=4)


def unmeasured():
    gpu = make_gpu((3600, None, 2048), mem_total_mib=9728, power_limit_w=None)
    gpu.unmeasured["utilization"] = "this slice reports none"
    return make_run(gpu)


def from_comment():
    run = interrupted()
    return read_text_comment(run.job, text_comment(run))


def unrecorded():
    return Run(make_run().job)


def array(count):
    kinds = [make_run(make_gpu((60, 0, 0), (900 + 99 * n, 10 * n, 4096))) for n in range(10)]
    tasks = ((n, kinds[n * 10 // count]) for n in range(count))
    return [
        Run(replace(run.job, job_id=f"41_{n}", job_id_raw=100 + n), run.records) for n, run in tasks
    ]


def stalling(count):
    """Stalls of 100 seconds, each after 300 of work."""
    return make_run(make_gpu(*[(300, 90, 4096), (100, 0, 4096)] * count, (300, 90, 4096)))


def with_gpm(run):
    """The run with SM activity at half its utilization, and tensor activity at a quarter."""
    for gpu in run.records[0].gpus:
        timeline = gpu.usage.timeline
        timeline.sm_pct = [pct and pct // 2 for pct in timeline.util_pct]
        timeline.tensor_pct = [pct and pct // 4 for pct in timeline.util_pct]
        gpu.sm_pct, gpu.tensor_pct = gpu.usage.util_pct / 2, gpu.usage.util_pct / 4
    return run


def with_steps(run, *steps):
    """A step is its name, and its start and length in seconds."""
    run.job.steps = [
        Step(str(number), name, "COMPLETED", run.job.start + start_s, length_s)
        for number, (name, start_s, length_s) in enumerate(steps)
    ]
    return run


STEPS = ("prepare", 0, 600), ("train", 600, 2900), ("tensorboard", 900, 400), ("test", 3500, 100)
SHAPES = {
    "steps": lambda: [with_gpm(with_steps(several(6), *STEPS[:3], (HOSTILE_NAME, 1400, 2200)))],
    "hundreds": lambda: [with_steps(stalling(300), *(("a", 400 * n, 400) for n in range(300)))],
    "one": lambda: [interrupted()],
    "four": lambda: [several(4)],
    "sixteen": lambda: [several(16)],
    "silent-node": lambda: [two_nodes_one_silent()],
    "unmeasured": lambda: [unmeasured()],
    "comment": lambda: [from_comment()],
    "running": lambda: [interrupted(end=None, state="RUNNING")],
    "requeued": lambda: [interrupted(state="REQUEUED"), several(1, start=1_790_009_000)],
    "array": lambda: array(1000),
    "log": lambda: [interrupted(job_id_raw=0, name="gpu.csv")],
    "hostile": lambda: [interrupted(name=HOSTILE_NAME + "训练")],
}
