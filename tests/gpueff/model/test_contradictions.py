"""Records that no recorder cross-checked, and slices that report no utilization."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.model.contradictions import MISSED_WORK, STRAY_WORK
from gpueff.reports.job.measures import activity_figures
from gpueff.reports.job.parts import figure_lines
from tests.rigs.builders import make_gpu, make_run

HOUR = 3600
H100 = {"name": "NVIDIA H100 80GB HBM3", "power_limit_w": 700.0}


def held(gpu, **job):
    return make_run(gpu, **job).gpus[0]


@pytest.mark.parametrize(
    ("gpu", "reason"),
    [
        (replace(make_gpu((HOUR, 0, 4096), **H100), sm_pct=95), MISSED_WORK),
        (make_gpu((HOUR, 0, 4096, 650), **H100), MISSED_WORK),
        (make_gpu((HOUR, 90, 4096, 650), (HOUR, 0, 4096, 650), **H100), MISSED_WORK),
        (make_gpu((HOUR, 100, 0, 70)), STRAY_WORK),
        (replace(make_gpu((HOUR, 100, 10151)), attached_s=HOUR), STRAY_WORK),
        (make_gpu((HOUR, 0, 70000, 150), **H100), None),
        (make_gpu((60, 90, 4096, 650), (2, 0, 4096, 650), (60, 0, 4096, 120), **H100), None),
        (replace(make_gpu((HOUR, 100, 900, 90)), attached_s=HOUR, own_attached_s=HOUR), None),
        (replace(make_gpu((3, 0, 0), (HOUR, 100, 900)), attached_s=HOUR), None),
        (make_gpu((HOUR, 100, 900, 90)), None),
    ],
)
def test_totals_that_contradict_utilization(gpu, reason):
    found = held(gpu)
    assert (found.not_measured, found.fault) == (reason, reason)
    assert found.usage.util_pct == (None if reason else gpu.usage.util_pct)


def test_a_counter_that_has_just_stuck_is_no_ground_to_cancel():
    assert held(make_gpu((10 * HOUR, 90, 4096, 350), (900, 0, 4096, 350))).may_work_unseen
    assert not held(make_gpu((10 * HOUR, 90, 4096, 350), (900, 0, 4096, 70))).may_work_unseen


@pytest.mark.parametrize(
    ("phases", "expected_s"),
    [([(HOUR, 0, 0)], 0), ([(600, 90, 900), (3000, 0, 900)], 600), ([(HOUR, 10, 900)], HOUR)],
)
def test_throttling_lasts_no_longer_than_the_load(phases, expected_s):
    gpu = replace(make_gpu(*phases), throttled_s=HOUR)
    assert held(gpu).record.throttled_s == pytest.approx(expected_s)


@pytest.mark.parametrize(("name", "has_energy"), [("GH200 480GB", False), ("GB200", True)])
def test_graces_memory_and_module_energy_are_unknown(name, has_energy):
    run = make_run(make_gpu((HOUR, 10, 5120), name=f"NVIDIA {name}"))
    assert (run.figures.util_pct, run.figures.mem_peak_mib) == (10, None)
    assert (run.figures.energy_wh is not None, run.gpus[0].peak_is_certain) == (has_energy, False)


def test_a_short_suspension_keeps_the_sm_figures():
    run = make_run(replace(make_gpu((HOUR, 90, 4096), **H100), sm_pct=72), suspended_s=5)
    assert figure_lines(activity_figures(run)) == ["GPU Activity:   SM 72%"]


def a_slice(*phases):
    """A phase is (seconds, mem_mib)."""
    gpu = make_gpu(*[(seconds, None, mib) for seconds, mib in phases], slice_profile="1g.10gb")
    gpu.attached_s = gpu.own_attached_s = sum(seconds for seconds, mib in phases if mib > 100)
    return gpu


def test_a_slice_that_never_had_a_process_was_idle():
    usage = held(a_slice((600, 13))).usage
    assert (usage.util_pct, usage.covered_s, usage.idle_streak_s) == (0, 600, 600)


def test_an_empty_slice_gives_no_mean_beside_one_that_may_have_worked():
    run = make_run(a_slice((600, 13)), a_slice((600, 4096)))
    assert run.figures.util_pct is None
    assert [gpu.attached.busy_s for gpu in run.gpus] == [0, 600]


def test_a_process_without_memory_leaves_a_slice_unknown():
    gpu = held(replace(a_slice((600, 13)), attached_s=600))
    assert (gpu.usage.util_pct, gpu.attached) == (None, None)


@given(st.integers(0, 9000), st.integers(1, 9000), st.integers(0, 9000))
def test_a_slices_idle_ends_are_never_overstated(before_s, attached_s, after_s):
    gpu = held(a_slice((before_s, 13), (attached_s, 4096), (after_s, 13)))
    slack_s = 2 * gpu.usage.timeline.bucket_s
    assert gpu.usage.util_pct is None
    assert before_s - slack_s <= gpu.attached.idle_start_s <= before_s
    assert after_s - slack_s <= gpu.attached.idle_tail_s == gpu.attached.idle_streak_s <= after_s
