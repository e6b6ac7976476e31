from hypothesis import example, given, settings
from hypothesis import strategies as st

from gpueff.advice.judge import judge, judge_together
from gpueff.advice.rules import CODES
from gpueff.settings.load import settings_from
from gpueff.slurm.partitions import time_limit_s
from tests.gpueff.advice import sites
from tests.gpueff.advice.sites import SLICES, codes, inventory_of, verdict_at
from tests.rigs.builders import make_gpu, make_run

# Written apart from the catalog: usable MiB, FP32 TFLOPS, GB/s and compute capability.
TARGETS = {
    "gtx1080ti": (11264, 11.3, 484, 6.1),
    "t4": (15360, 8.1, 320, 7.5),
    "v100_16gb": (16384, 14.0, 900, 7.0),
    "l4": (23034, 30.3, 300, 8.9),
    "a40": (46068, 37.4, 696, 8.6),
    "h200": (143771, 67, 4800, 9.0),
    "a100_1g.5gb": (4864, 19.5 * 14 / 108, 1555 * 14 / 108, 8.0),
    "h100_hbm3_3g.40gb": (40192, 67 * 60 / 132, 3350 * 60 / 132, 9.0),
}
OWN = [({}, 19.5, 2000), (sites.H100, 67, 3350), (sites.V100, 15.7, 900)]

nodes = st.tuples(
    st.sampled_from([2, 8, 64]), st.sampled_from([16000, 256000]), st.sampled_from([240, 2880])
)
light = st.tuples(st.integers(600, 20000), st.integers(1, 35), st.integers(300, 30000))
phase = st.tuples(
    st.integers(1, 20000),
    st.sampled_from([None, 0, 0, 0, 1, 5, 10, 20, 29, 31, 60, 95, 100]),
    st.none() | st.integers(0, 81920),
)
gpus = st.lists(phase, min_size=1, max_size=4).map(lambda phases: make_gpu(*phases))


@settings(max_examples=300)
@given(
    st.dictionaries(st.sampled_from(sorted(TARGETS)), nodes, min_size=1),
    st.sampled_from(OWN),
    st.lists(light, min_size=1, max_size=3),
    st.sampled_from([1, 4, 16]),
    st.sampled_from([4000, 64000]),
)
@example({"t4": (8, 16000, 240)}, OWN[0], [(3600, 10, 4096)], 4, 4000)
def test_every_task_fits_what_is_advised(offered, own, tasks, cpus, ram_mib):
    conf = sites.A100S.replace("a100", "own") + "".join(
        f"NodeName=x{n} Gres=gpu:{gres}:2 CPUs={node[0]} RealMemory={node[1]}\n"
        f"PartitionName=p{n} Nodes=x{n} MaxTime={node[2]}\n"
        for n, (gres, node) in enumerate(offered.items())
    )
    device, own_tflops, own_gb_s = own
    job = {"cpus": cpus, "ram_mib": ram_mib, "cpu_time_s": 1.0, "time_limit_s": 20000}
    runs = [make_run(make_gpu((*task, None), **device), **job) for task in tasks]
    verdict = judge_together(runs, inventory_of(conf), settings_from({}))
    if "too-large" not in codes(verdict):
        return
    asked = dict(option.split("=") for option in sites.options(verdict))
    gres = asked["--gres"].split(":")[1]
    mem_mib, tflops, gb_s, capability = TARGETS[gres]
    node_cpus, node_ram_mib, max_minutes = offered[gres]
    limit_s = time_limit_s(asked.get("--time", "")) or 20000
    assert capability >= (7.0 if device is sites.V100 else 7.5)
    assert mem_mib <= runs[0].figures.mem_total_mib
    assert cpus <= node_cpus
    assert ram_mib <= node_ram_mib
    for seconds, util_pct, peak_mib in tasks:
        slowdown = 1 + util_pct / 100 * (max(own_tflops / tflops, own_gb_s / gb_s) - 1)
        assert peak_mib * 1.15 <= mem_mib
        assert slowdown <= 2.001
        assert seconds * slowdown <= limit_s <= 60 * max_minutes


@settings(max_examples=300)
@given(st.lists(st.tuples(*[st.sampled_from([0, 0, 0, 1, 1000, 2500, 5000])] * 2), min_size=1))
def test_holes_in_a_busy_jobs_readings_never_make_it_wasteful(holes):
    """Each GPU lacks readings at its start and end, some throughout, and one has no record."""
    held = [
        make_gpu((start, None, None), (10000 - start - end, 95, 4096), (end, None, None))
        for start, end in holes
    ]
    held += [make_gpu((10000, None, None))] * (len(holes) // 8)
    for count in (len(held), len(held) + 1):
        verdict = verdict_at(SLICES, make_run(*held, gpu_count=count, cpu_time_s=None))
        assert codes(verdict) in ([], ["too-little-data"])
        assert verdict.wasted_gpu_hours == 0


@settings(max_examples=300)
@given(st.lists(gpus, min_size=1, max_size=3), st.sampled_from(["COMPLETED", "FAILED", "TIMEOUT"]))
def test_any_verdict_is_consistent(held, state):
    run = make_run(*held, state=state)
    verdict = judge(run, sites.site(SLICES), settings_from({}))
    found = codes(verdict)
    assert found == sorted(set(found), key=CODES.index)
    idle_hours = sum(gpu.usage.covered_s - gpu.usage.busy_s for gpu in held) / 3600
    no_waste = {"too-little-data", "gpu-fault", "waiting", "preallocated"}
    wasteful = bool(set(found) - no_waste - {"out-of-memory", "memory-growing", "excess-cpu-ram"})
    assert 0 <= verdict.freeable_gpu_hours <= len(held) * run.job.elapsed_s / 3600 + 1e-6
    assert abs(verdict.wasted_gpu_hours - idle_hours * wasteful) < 1e-6
    assert not wasteful or run.figures.coverage_pct > 79
    assert len({"too-large", "low-use", "input-bound", "unused"} & set(found)) <= 1
    if "too-large" in found:
        assert state == "COMPLETED"
        assert all(gpu.usage.mem_peak_mib is not None for gpu in held)
