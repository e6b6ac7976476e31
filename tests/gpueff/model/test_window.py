"""A run holds what was read between its start and its end in Slurm, and nothing else."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.model.codec import decode, encode
from gpueff.model.cutting import cut_gpu
from gpueff.model.figures import time_range
from gpueff.model.matching import run_of
from gpueff.model.record import Timeline
from gpueff.model.run import Run
from gpueff.model.window import clock_offset_s
from tests.rigs.builders import START, make_gpu, make_run

PHASE = st.tuples(st.integers(1, 4000), st.sampled_from([0, 5, 40, 90, 100]), st.integers(1, 9000))
PHASES = st.lists(PHASE, min_size=1, max_size=5)


def recorded(during, after=(), prolog_s=0, skew_s=0, **job):
    """A run whose record begins `prolog_s` into it, and goes on through the phases `after` it."""
    length_s = sum(phase[0] for phase in during)
    gpu = make_gpu(*during, *after)
    worked = [at for at, phase in enumerate(during) if phase[2]]
    gpu.own_attached_s = gpu.attached_s = sum(during[at][0] for at in worked)
    gpu.own_mem_peak_mib = max(phase[2] for phase in during)
    run = make_run(gpu, elapsed_s=prolog_s + length_s, **job)
    record = run.records[0]
    record.start, record.elapsed_s = run.job.start + prolog_s + skew_s, gpu.watched_s
    return run


@given(PHASES, st.integers(2, 50_000), st.sampled_from([0, 40]))
def test_an_idle_stretch_before_a_late_epilog_changes_no_total(during, late_s, prolog_s):
    late = recorded(during, [(late_s, 0, 0)], prolog_s).gpus[0].usage
    truth = recorded(during, prolog_s=prolog_s).gpus[0].usage
    for name in ("util_pct", "covered_s", "idle_start_s", "idle_tail_s", "mem_peak_mib"):
        assert getattr(late, name) == pytest.approx(getattr(truth, name), abs=0.01), name


@given(PHASES, st.integers(2, 600), st.sampled_from([-200, -20, 20, 200]))
def test_nor_does_it_on_a_node_whose_clock_is_off(during, late_s, skew_s):
    late, truth = recorded(during, [(late_s, 0, 0)], skew_s=skew_s), recorded(during)
    assert late.figures.util_pct == pytest.approx(truth.figures.util_pct, abs=0.01)
    assert clock_offset_s(late.job, late.records[0]) == skew_s
    assert time_range(late.job, late.records) == (late.job.start, late.job.end)


@given(st.integers(600, 40_000), st.integers(0, 100), st.integers(5, 3000))
def test_a_burn_in_after_the_end_is_not_the_jobs(seconds, util_pct, late_s):
    run = recorded([(seconds, util_pct, 4096)], [(late_s, 100, 80000)])
    assert run.figures.util_pct == pytest.approx(util_pct, abs=0.6)
    assert run.figures.mem_peak_mib == 4096
    assert run.figures.coverage_pct > 94
    assert run.gpus[0].usage.power_mean_w == pytest.approx(60 + 3 * util_pct, abs=2)
    assert max(run.gpus[0].usage.timeline.mem_mib) == 4096


def test_energy_and_activity_are_the_runs_own():
    run = recorded([(3600, 90, 4096)], [(1800, 0, 0)])
    run.records[0].gpus[0].sm_pct = 40.0
    assert run.figures.energy_wh == pytest.approx(330, abs=0.5)
    assert run.gpus[0].record.sm_pct == 60
    assert set(run.timeline) == {90}


def test_a_run_that_the_timeline_cannot_tell_from_later_work_is_not_measured():
    figures = recorded([(60, 10, 4096)], [(36000, 100, 80000)]).figures
    assert (figures.util_pct, figures.energy_wh) == (None, None)
    assert figures.not_measured == "the node went on recording long after the job had ended"


def test_a_card_that_the_sites_epilog_resets_was_not_lost_during_the_run():
    run = recorded([(600, 90, 4096)], [(20, 0, 0), (20, None, None)])
    run.records[0].gpus[0].lost = True
    assert not run.gpus[0].record.lost


def test_work_up_to_slurms_last_second_is_kept_whole():
    run = recorded([(3.2, 50, 4096)], [(0.5, 0, 0)], end=START + 2)
    assert run.gpus[0].usage.covered_s == pytest.approx(3.2)


def test_a_job_that_ends_at_once_does_not_blame_a_late_epilog():
    run = recorded([(0.2, 0, 0)], [(4, 0, 0)], end=START)
    assert run.figures.not_measured == "the job ended before its first reading"


def test_slow_hooks_are_not_taken_for_a_wrong_clock():
    run = recorded([(30, 90, 4096)], [(45, 0, 0)], prolog_s=45)
    assert (run.figures.util_pct, clock_offset_s(run.job, run.records[0])) == (90, 0)


def test_the_stored_record_stays_whole():
    run = recorded([(30, 90, 4096)], [(45, 0, 0)])
    assert run.figures.util_pct == 90
    assert decode(Run, encode(run)).records[0].gpus[0].usage.covered_s == 75


@pytest.mark.parametrize("has_restarts", [True, False])
@pytest.mark.parametrize("skew_s", [-200, -20, -8, 0, 8, 16, 20, 200])
def test_each_run_of_a_requeued_job_keeps_its_figures_whatever_the_clock(skew_s, has_restarts):
    first = recorded([(12, 90, 1)], skew_s=skew_s, state="REQUEUED")
    second = recorded([(6, 10, 1)], skew_s=skew_s, start=START + 18, submit=START + 12)
    for restarts, run in enumerate((first, second)):
        record = replace(run.records[0], restarts=restarts if has_restarts else None)
        assert run_of(record, [first.job, second.job]) is run.job
    assert (first.figures.util_pct, second.figures.util_pct) == (90, 10)


@pytest.mark.parametrize("skew_s", [-20, 0, 20])
def test_a_record_waits_for_the_row_of_its_own_run(skew_s):
    first = recorded([(12, 90, 1)], skew_s=skew_s, state="REQUEUED")
    second = recorded([(6, 10, 1)], skew_s=skew_s, start=START + 18)
    assert run_of(replace(first.records[0], restarts=0), [first.job]) is first.job
    assert run_of(replace(second.records[0], restarts=1), [first.job]) is None


def test_a_job_that_is_requeued_after_it_failed_keeps_each_runs_record():
    first = recorded([(100, 90, 1)], [(10, 0, 0)], state="FAILED")
    second = recorded([(60, 10, 1)], [(10, 0, 0)], start=START + 250, submit=START + 130)
    for restarts, run in enumerate((first, second)):
        record = replace(run.records[0], restarts=restarts)
        assert run_of(record, [first.job, second.job]) is run.job


def test_a_step_that_lingers_does_not_turn_a_late_prolog_into_a_wrong_clock():
    run = recorded([(600, 90, 4096)], [(3, 0, 0)], prolog_s=7200)
    run.records[0].steps_seen_s = 602
    assert clock_offset_s(run.job, run.records[0]) <= 3
    assert run.gpus[0].start == pytest.approx(run.job.start + 7200, abs=3)


def test_a_cut_makes_up_no_peak_in_the_last_bucket():
    gpu = make_gpu((3.25, 50, 1024), (0.75, 0, 0))
    gpu.usage.timeline = Timeline(1.0, [50, 50, 30, 30], [1024] * 4, [200] * 4)
    assert cut_gpu(gpu, 3.3, 4).usage.timeline.util_pct == [50, 50, 30, 50]
