"""Model-labelled scenarios. Each gets exactly the findings listed, and so none of the others."""

from dataclasses import replace

import pytest

from gpueff.advice.rules import CODES
from gpueff.reports.job.guidance import worded
from gpueff.slurm_hooks.recorder.meter import Meter
from tests.gpueff.advice import sites
from tests.gpueff.advice.sites import (
    A100S,
    LIMITED,
    SLICES,
    TYPED,
    UNTYPED,
    WHOLE_NODES,
    codes,
    verdict_at,
)
from tests.rigs.builders import make_gpu, make_run

HOUR = 3600
H6 = 6 * HOUR


def gpu(util_pct, mem_mib=4096, seconds=H6, **device):
    return make_gpu((seconds, util_pct, mem_mib), **device)


def bursts(busy_s, idle_s, mem_mib=20000):
    return make_gpu(*[(busy_s, 100, mem_mib), (idle_s, 0, mem_mib)] * (H6 // (busy_s + idle_s)))


def leak(util_pct):
    return make_gpu(*[(H6 // 60, util_pct, 1000 + 105 * n) for n in range(60)])


def shared(own_pct, everyone_pct):
    return make_run(
        replace(gpu(everyone_pct, 70000), own=gpu(own_pct).usage if own_pct is not None else None),
        gpu_count=None,
        gpu_types={},
        gpu_shares=1,
    )


def transcode():
    meter = Meter()
    meter.add_utilization(0, H6, [0], otherwise_active=True)
    return replace(gpu(0), usage=meter.usage(), video_busy_s=0.2 * H6)


def a_slice(util_pct, name):
    device = {"name": f"{name} MIG 1g.10gb", "mem_total_mib": 9728, "card_share": 1 / 7}
    return make_run(gpu(util_pct, slice_profile="1g.10gb", **device), gpu_types={})


def with_silent_node():
    run = make_run(gpu(0, 0), gpu_count=None, nodes=[f"n{number}" for number in range(9)])
    run.records = [replace(run.records[0], node=node) for node in run.job.nodes[:-1]]
    return run


def on_rtx(*gpus, **job):
    return make_run(*gpus, partition="rtx", nodes=["r1"], gpu_types={"rtx3090": len(gpus)}, **job)


IDLE, BUSY, SPINNING = gpu(0, 0), gpu(95, 40000), make_gpu((H6, 100, 40000, 90))
RTX = [gpu(90, 9000, **sites.RTX3090), gpu(0, 0, **sites.RTX3090)]

LEFT_ALONE = {
    "busy": (SLICES, make_run(BUSY), ""),
    "busy in little memory": (SLICES, make_run(gpu(92, 900)), ""),
    "just above low use, with no smaller GPU": (A100S, make_run(gpu(31)), ""),
    "busy for more than half of the time": (SLICES, make_run(gpu(58, 10900)), ""),
    "a smaller GPU would free too little": (
        SLICES.replace("3g", "4g"),
        make_run(gpu(49, 20000)),
        "",
    ),
    "busy on four": (SLICES, make_run(*[BUSY] * 4), ""),
    "busy, with its CPUs saturated": (SLICES, make_run(BUSY, cpu_time_s=4.0 * H6), ""),
    "memory-bound at little power": (SLICES, make_run(make_gpu((H6, 99, 60000, 110))), ""),
    "memory-bound, half busy": (SLICES, make_run(gpu(45, 77000)), ""),
    "bursty but saturating": (SLICES, make_run(bursts(30, 30)), ""),
    "checkpoint pauses": (SLICES, make_run(bursts(3000, 600)), ""),
    "a short warm-up": (SLICES, make_run(make_gpu((600, 0, 0), (1200, 90, 9000))), ""),
    "a long job's brief tail": (SLICES, make_run(make_gpu((H6, 90, 9000), (HOUR, 0, 9000))), ""),
    "busy JAX": (SLICES, make_run(gpu(85, 61900)), ""),
    "busy vLLM": (SLICES, make_run(gpu(60, 74000)), ""),
    "busy until it failed": (SLICES, make_run(BUSY, state="FAILED"), ""),
    "failed at once": (SLICES, make_run(gpu(0, 0, 40), state="FAILED"), "too-little-data"),
    "short": (SLICES, make_run(gpu(3, seconds=590)), "too-little-data"),
    "half covered": (
        SLICES,
        make_run(make_gpu((HOUR, 0, 0), (HOUR, None, None))),
        "too-little-data",
    ),
    "no readings (case 28)": (SLICES, make_run(gpu(None, None)), "too-little-data"),
    "idle beside a GPU without readings": (
        SLICES,
        make_run(*[IDLE] * 7, gpu(None, None)),
        "too-little-data",
    ),
    "idle beside a silent node, where Slurm counts no GPUs": (
        SLICES,
        with_silent_node(),
        "too-little-data",
    ),
    "busy beside a GPU without readings": (SLICES, make_run(*[BUSY] * 7, gpu(None, None)), ""),
    "another job's processes on it": (
        SLICES,
        make_run(replace(IDLE, foreign_attached_s=HOUR)),
        "too-little-data",
    ),
    "an A100 slice (case 6)": (SLICES, a_slice(None, "NVIDIA A100 80GB PCIe"), "too-little-data"),
    "a busy H100 slice (case 6)": (SLICES, a_slice(70, "NVIDIA H100 80GB HBM3"), ""),
    "a light shard": (SLICES, shared(5, 95), ""),
    "a shard whose own use is unknown": (SLICES, shared(None, 0), "too-little-data"),
    "a transcode": (SLICES, make_run(transcode()), ""),
    "suspended": (
        SLICES,
        make_run(make_gpu((HOUR, 90, 9000), (H6, 0, 9000), (HOUR, 90, 9000)), suspended_s=H6),
        "too-little-data",
    ),
    "throttled": (SLICES, make_run(replace(gpu(10), throttled_s=HOUR)), "gpu-fault"),
    "lost near the end": (SLICES, make_run(BUSY, replace(IDLE, lost=True)), "gpu-fault"),
    "ranks wait for a stuck one": (SLICES, make_run(*[SPINNING] * 3, gpu(0, 40000)), "waiting"),
    "a busy job's leak": (SLICES, make_run(leak(90)), "memory-growing"),
    "died with its memory full": (
        SLICES,
        make_run(gpu(90, 81800), state="FAILED"),
        "out-of-memory",
    ),
    "idle CPUs and RAM": (
        SLICES,
        make_run(BUSY, cpus=28, cpus_requested=28, ram_mib=200 * 1024),
        "excess-cpu-ram",
    ),
    "a second GPU for its CPUs": (LIMITED, on_rtx(*RTX, cpus=8), ""),
    "a second GPU for its RAM": (LIMITED, on_rtx(*RTX, ram_mib=100 * 1024), ""),
}

WASTEFUL = {
    "10% and 4 GiB": (SLICES, make_run(), "too-large"),
    "just above low use": (SLICES, make_run(gpu(31)), "too-large"),
    "busy at idle power": (SLICES, make_run(make_gpu((H6, 99, 2500, 80))), "light-work too-large"),
    "cancelled": (SLICES, make_run(state="CANCELLED"), "too-large"),
    "timed out": (SLICES, make_run(state="TIMEOUT"), "low-use"),
    "25% busy fits a larger slice": (SLICES, make_run(gpu(25)), "too-large"),
    "small on a V100": (TYPED, make_run(gpu(10, **sites.V100), nodes=["v1"]), "too-large"),
    "untyped GRES": (UNTYPED, make_run(gpu_types={}), "too-large"),
    "small where only A100s exist": (A100S, make_run(), "low-use"),
    "small on the smallest GPU": (TYPED, make_run(gpu(10, **sites.T4), nodes=["t1"]), "low-use"),
    "low use, then failed": (SLICES, make_run(state="OUT_OF_MEMORY"), "low-use"),
    "low use on two": (SLICES, make_run(gpu(10), gpu(10)), "low-use"),
    "95% of memory (case 26)": (SLICES, make_run(gpu(10, 77824)), "low-use"),
    "no memory readings (case 11)": (SLICES, make_run(gpu(10, None)), "low-use"),
    "idle JAX": (SLICES, make_run(gpu(10, 61900)), "preallocated low-use"),
    "an idle vLLM server": (SLICES, make_run(bursts(10, 290, 74000)), "preallocated low-use"),
    "idle TensorFlow": (SLICES, make_run(gpu(10, 80500)), "preallocated low-use"),
    "never used": (SLICES, make_run(IDLE), "unused"),
    "four never used": (SLICES, make_run(*[IDLE] * 4), "unused"),
    "a blip at the start": (SLICES, make_run(make_gpu((5, 100, 500), (H6, 0, 500))), "unused"),
    "an idle shard of a busy GPU (case 9)": (SLICES, shared(0, 95), "unused"),
    "one of four works": (SLICES, make_run(BUSY, *[IDLE] * 3), "some-unused"),
    "one of four works, at little power": (SLICES, make_run(SPINNING, *[IDLE] * 3), "some-unused"),
    "one of two works, a little": (SLICES, make_run(gpu(10), IDLE), "some-unused too-large"),
    "exclusive": (SLICES, make_run(gpu(10), *[IDLE] * 3, gpus_requested=1), "some-unused low-use"),
    "a second GPU for nothing": (LIMITED, on_rtx(*RTX), "some-unused"),
    "a whole node for one GPU": (WHOLE_NODES, make_run(BUSY, *[IDLE] * 3), "some-unused"),
    "long preparation": (SLICES, make_run(make_gpu((HOUR, 0, 0), (HOUR, 90, 9000))), "idle-start"),
    "8 idle hours (case 27)": (
        SLICES,
        make_run(make_gpu((600, 90, 4096), (8 * HOUR, 0, 4096))),
        "idle-tail",
    ),
    "light work, then 8 idle hours (case 27)": (
        SLICES,
        make_run(make_gpu((600, 10, 4096), (8 * HOUR, 0, 4096))),
        "idle-tail",
    ),
    "idle at both ends": (
        SLICES,
        make_run(make_gpu((HOUR, 0, 0), (HOUR, 90, 9000), (HOUR, 0, 0))),
        "idle-start idle-tail",
    ),
    "preparation, then light work": (
        SLICES,
        make_run(make_gpu((HOUR, 0, 0), (2 * HOUR, 10, 4096))),
        "idle-start too-large",
    ),
    "eight idle hours in mid-run, with no smaller GPU": (
        SLICES,
        make_run(make_gpu((HOUR, 96, 6000), (8 * HOUR, 0, 6000), (HOUR, 96, 6000))),
        "stalls",
    ),
    "a leak at low use": (SLICES, make_run(leak(12)), "memory-growing low-use"),
    "one busy rank": (SLICES, make_run(BUSY, *[gpu(45, 40000)] * 3), "uneven"),
    "starved": (SLICES, make_run(gpu(15), cpu_time_s=3.9 * H6), "input-bound"),
    "starved in bursts": (SLICES, make_run(bursts(20, 30), cpu_time_s=3.9 * H6), "input-bound"),
}
SCENARIOS = LEFT_ALONE | WASTEFUL


@pytest.mark.parametrize("name", SCENARIOS)
def test_findings(name):
    conf, run, expected = SCENARIOS[name]
    verdict = verdict_at(conf, run)
    assert codes(verdict) == expected.split()
    assert (verdict.wasted_gpu_hours > 0) == (name in WASTEFUL)
    assert any(finding.rule.is_waste for finding in verdict.findings) == (name in WASTEFUL)
    assert sum(bool(finding.sbatch) for finding in worded(verdict)) <= 1
    for finding in worded(verdict):
        assert finding.text.isprintable()
        assert finding.text.endswith(".")
        assert "None" not in finding.text


def test_the_table_covers_every_code_and_half_of_it_is_left_alone():
    assert {code for *_, found in SCENARIOS.values() for code in found.split()} == set(CODES)
    assert len(LEFT_ALONE) >= len(WASTEFUL) >= 20
