from dataclasses import replace

import pytest

from gpueff.model.matching import one_per_node, run_of
from gpueff.model.record import Usage
from tests.rigs.builders import START, make_gpu, make_run


def test_a_runs_mean_weighs_each_gpu_by_its_covered_time():
    run = make_run(make_gpu((100, 100, 10)), make_gpu((50, 10, 20), (50, None, None)))
    figures = run.figures
    assert (figures.util_pct, figures.coverage_pct, figures.mem_peak_mib) == (70, 75, 20)


@pytest.mark.parametrize("gpu_count", [2, None])
def test_coverage_counts_a_silent_nodes_gpus(gpu_count):
    run = make_run(nodes=["n1", "n2"], gpu_count=gpu_count)
    assert (run.figures.coverage_pct, run.missing_nodes) == (50, ["n2"])


def test_a_node_without_any_of_the_jobs_gpus_is_not_missing():
    assert make_run(nodes=["n1", "n2"], gpu_count=1).missing_nodes == []


@pytest.mark.parametrize(("foreign_s", "util_pct"), [(5, 10), (600, None)])
def test_another_jobs_process_contradicts_the_mapping_unless_it_is_just_leaving(
    foreign_s, util_pct
):
    run = make_run(replace(make_gpu((3600, 10, 100)), foreign_attached_s=foreign_s))
    assert run.figures.util_pct == util_pct


@pytest.mark.parametrize(
    ("job", "util_pct"),
    [({}, 90), ({"gpu_count": None, "gpu_shares": 1}, 5), ({"gpu_count": None}, 5)],
)
def test_a_gpu_that_is_or_may_be_shared_counts_for_the_jobs_own_use(job, util_pct):
    gpu = replace(make_gpu((100, 90, 1)), own=Usage(covered_s=100, busy_s=5))
    assert make_run(gpu, **job).figures.util_pct == util_pct


def run_at(start, seconds, **job):
    return make_run(make_gpu((seconds, 10, 1)), start=START + start, **job)


def test_each_record_of_a_requeued_job_finds_its_run():
    runs = [
        run_at(0, 3600, state="REQUEUED"),
        run_at(3603, 2, state="NODE_FAIL"),
        run_at(3610, 1200),
    ]
    jobs = [each.job for each in runs]
    assert [run_of(each.records[0], jobs) for each in runs] == jobs
    assert run_of(runs[2].records[0], jobs[:2]) is None


def test_an_old_job_with_the_same_id_is_no_match():
    record = run_at(0, 100).records[0]
    others = [
        run_at(-(10**8), 100),
        run_at(0, 100, uid=7),
        run_at(0, 100, nodes=["n9"]),
        run_at(0, 100, cluster="b"),
    ]
    assert run_of(record, [each.job for each in others]) is None


@pytest.mark.parametrize("skew_s", [-200, 200])
def test_a_node_whose_clock_is_off_still_finds_its_run(skew_s):
    short = run_at(0, 20)
    assert run_of(replace(short.records[0], start=START + skew_s), [short.job]) is short.job


def test_copies_of_a_nodes_record_count_once():
    final = run_at(0, 100).records[0]
    copies = [replace(final, elapsed_s=60, ended_by=None), final, replace(final, gpus=[])]
    assert one_per_node(copies) == one_per_node(copies[::-1]) == [final]


@pytest.mark.parametrize("late_s", [0, 45, 36000])
def test_time_after_the_jobs_end_is_not_the_jobs(late_s):
    late = make_run(make_gpu((3600, 90, 1), (late_s, 0, 0)), elapsed_s=3600)
    late.records[0].elapsed_s += late_s
    assert (late.figures.util_pct, late.figures.coverage_pct) == (90, 100)


def test_suspended_time_is_not_the_jobs():
    gpu = make_gpu((100, 80, 1), (400, 0, 1))
    figures = make_run(gpu, elapsed_s=100, suspended_s=400, end=START + 500).figures
    assert (figures.util_pct, figures.coverage_pct) == (80, 100)
