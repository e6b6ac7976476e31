"""Light work, smaller GPUs at moderate use, one busy thread, and the hours that advice frees."""

from dataclasses import replace

import pytest

from gpueff.advice.judge import judge_together, smallest_slice
from gpueff.reports.job.guidance import worded
from gpueff.reports.job.phrases import OBSTACLES
from gpueff.settings.load import settings_from
from tests.gpueff.advice import sites
from tests.gpueff.advice.sites import A100S, SLICE, SLICES, codes, options, verdict_at, with_t4
from tests.gpueff.advice.test_scenarios import BUSY, H6, HOUR, IDLE, SCENARIOS, gpu, leak
from tests.rigs.builders import make_gpu, make_run


def with_gpm(util_pct, sm_pct, dram_pct=2.0, tensor_pct=0.0, mem_mib=4096):
    record = gpu(util_pct, mem_mib)
    return replace(record, sm_pct=sm_pct, dram_pct=dram_pct, tensor_pct=tensor_pct)


def h100(power_w, mem_mib=2500, **device):
    return make_gpu((H6, 100, mem_mib, power_w), **{**sites.H100, **device})


def light_after_preparation(sm_pct):
    record = make_gpu((3 * HOUR, 0, 0), (3 * HOUR, 99, 4096))
    return replace(record, sm_pct=sm_pct / 2)


@pytest.mark.parametrize(
    ("record", "is_light"),
    [
        (with_gpm(99, 5), True),
        (with_gpm(99, 14, mem_mib=70000), True),
        (with_gpm(99, 16), False),
        (with_gpm(99, 80), False),  # No tensor activity alone is no fault.
        (with_gpm(99, 12, dram_pct=60), False),  # Decoding.
        (replace(h100(120), sm_pct=60.0), False),  # SM activity tells more than power.
        (h100(120), True),
        (h100(120, power_limit_w=None), True),
        (h100(300), False),
        (h100(150, mem_mib=60000), False),
        (h100(120, name="NVIDIA Z9", power_limit_w=None), False),
        (h100(None), False),
        (light_after_preparation(10), True),
        (light_after_preparation(25), False),
    ],
)
def test_light_work_is_told_by_sm_activity_or_else_by_power(record, is_light):
    assert ("light-work" in codes(verdict_at(A100S, make_run(record)))) == is_light


def test_light_work_gets_a_slice_and_frees_hours_although_none_were_idle():
    verdict = verdict_at(SLICES, make_run(with_gpm(100, 5)))
    assert codes(verdict) == ["light-work", "too-large"]
    assert f"--gres=gpu:{SLICE}:1" in options(verdict)
    assert verdict.findings[0].evidence["sm_pct"] == pytest.approx(5)
    assert "tensor cores were not used, which is normal" in worded(verdict)[0].text
    assert verdict.wasted_gpu_hours == 0
    assert verdict.freeable_gpu_hours == pytest.approx(6 * 6 / 7, abs=0.01)


def test_one_heavy_task_or_gpu_rules_out_light_work():
    light, heavy = with_gpm(99, 5), with_gpm(99, 70)
    tasks = [make_run(light), make_run(heavy), make_run(light)]
    assert codes(judge_together(tasks, sites.site(SLICES), settings_from({}))) == []
    assert "light-work" not in codes(verdict_at(SLICES, make_run(light, heavy)))


def test_light_work_that_failed_is_advised_no_other_gpu():
    verdict = verdict_at(SLICES, make_run(with_gpm(99, 5), state="FAILED"))
    assert [(each.code, each.action) for each in verdict.findings] == [("light-work", "rerun")]
    assert verdict.freeable_gpu_hours == 0


@pytest.mark.parametrize("util_pct", [35, 45])
def test_moderate_use_gets_a_smaller_gpu_only_where_that_frees_enough(util_pct):
    conf, run = SLICES.replace("3g.40gb", "2g.20gb"), make_run(with_gpm(util_pct, util_pct / 2))
    verdict = verdict_at(conf, run)
    assert codes(verdict) == ["too-large"]
    assert 0.3 * 6 <= verdict.freeable_gpu_hours < 6
    strict = verdict_at(conf, run, advice={"min_freed_pct": 90})
    assert (codes(strict), strict.freeable_gpu_hours) == ([], 0)


@pytest.mark.parametrize(
    ("run", "hours"),
    [
        (make_run(BUSY), 0),
        (make_run(*[IDLE] * 4), 24),
        (make_run(BUSY, *[IDLE] * 3), 18),
        (make_run(make_gpu((HOUR, 0, 0), (HOUR, 90, 9000), (HOUR, 0, 0))), 2),
        # Of four card-hours, one GPU for one hour remains.
        (make_run(make_gpu((HOUR, 0, 0), (HOUR, 90, 9000)), gpu(0, 0, 2 * HOUR)), 3),
        (make_run(gpu(10, 77824)), 0),
    ],
)
def test_freeable_hours_count_each_hour_once(run, hours):
    assert verdict_at(SLICES, run).freeable_gpu_hours == pytest.approx(hours, abs=0.01)


def test_a_slice_frees_the_rest_of_the_card_less_its_longer_time():
    verdict = verdict_at(SLICES, make_run(gpu(10), IDLE))
    slowdown = verdict.findings[-1].evidence["slowdown"]
    assert verdict.freeable_gpu_hours == pytest.approx(12 - 6 * slowdown / 7, abs=0.01)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_advised_gpu_is_an_estimate_that_fits(name):
    conf, run, _ = SCENARIOS[name]
    verdict = verdict_at(conf, run)
    assert all(each.fits or each.obstacle in OBSTACLES for each in verdict.estimates)
    assert verdict.advised_gpu in [None, *(each.gpu for each in verdict.estimates if each.fits)]
    assert verdict.findings or not verdict.freeable_gpu_hours


@pytest.mark.parametrize("util_pct", [12, 35])
def test_growing_memory_rules_out_every_smaller_gpu_and_larger_batches(util_pct):
    run = make_run(leak(util_pct))
    verdict = verdict_at(SLICES, run)
    assert (verdict.advised_gpu, smallest_slice(run, settings_from({}))) == (None, None)
    assert verdict.estimates[-1].obstacle == "growing"
    assert "larger-batches" not in [finding.action for finding in verdict.findings]


def test_a_run_without_a_finding_has_estimates_too():
    verdict = verdict_at(SLICES, make_run(gpu(95, 20000)))
    found = [(each.gpu.profile, each.obstacle) for each in verdict.estimates]
    assert (codes(verdict), found) == ([], [("1g.10gb", "memory"), ("3g.40gb", "slow")])


@pytest.mark.parametrize(
    ("node", "cpus"),
    [("", ["--cpus-per-task=4"]), ("CPUs=2", ["--cpus-per-task=2"]), ("CPUs=1", [])],
)
def test_one_busy_cpu_gets_both_findings_and_the_cpus_that_the_smaller_gpu_has(node, cpus):
    verdict = verdict_at(with_t4(node_options=node), make_run(cpus=1, cpu_time_s=0.98 * H6))
    assert codes(verdict) == ["input-bound", "too-large"]
    starved, move = worded(verdict)
    assert starved.sbatch == []
    assert "--gres=gpu:t4:1" in move.sbatch
    assert [each for each in move.sbatch if "cpus" in each] == cpus
    assert ("If you stay" in starved.text) == (not cpus)


@pytest.mark.parametrize(
    ("util_pct", "cpus", "cpus_used", "expected"),
    [
        (15, 8, 1.0, ["input-bound"]),
        (15, 8, 0.4, ["low-use"]),
        (15, 8, 3.0, ["low-use"]),
        (15, 4, 1.0, ["low-use"]),
        (95, 8, 1.0, []),  # CUDA spins while the GPU works.
    ],
)
def test_one_saturated_thread_among_many_cpus(util_pct, cpus, cpus_used, expected):
    verdict = verdict_at(A100S, make_run(gpu(util_pct), cpus=cpus, cpu_time_s=cpus_used * H6))
    assert (codes(verdict), options(verdict)) == (expected, [])
