"""What counts as idle, and when that is due a warning or a cancellation."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.reports.notify.idle.idle_periods import idle_period, is_due_cancellation, needs_warning
from gpueff.settings.mail import Idle
from gpueff.spool.idle_warnings import IdleWarning
from tests.rigs.builders import START, make_gpu, make_run

WORK, REST, BLIND = (600, 80, 900), (3000, 0, 900), (3000, None, None)


def running(*gpus, **job):
    return make_run(*(gpus or [make_gpu(WORK, REST)]), end=None, state="RUNNING", **job)


def test_a_job_is_idle_for_as_long_as_all_its_gpus_are():
    period = idle_period(running(make_gpu(WORK, REST), make_gpu((2600, 1, 900), (1000, 0, 900))))
    assert (period.idle_s, period.since, period.read_until) == (1000, START + 2600, START + 3600)


@pytest.mark.parametrize(
    ("part", "field", "value"),
    [
        ("job", "nodes", ["n1", "n2"]),
        ("job", "gpu_count", 2),
        ("job", "gpu_shares", 1),
        ("job", "uid", 2002),
        ("job", "start", START + 3500),
        ("job", "elapsed_s", None),
        ("job", "suspended_s", 3000),
        ("record", "worked_elsewhere", True),
        ("record", "problem", "NVML did not answer"),
        ("record", "ended_by", "abandoned"),
        ("record", "gpus", []),
        ("gpu", "lost", True),
        ("gpu", "foreign_attached_s", 600),
    ],
)
def test_any_doubt_means_not_idle(part, field, value):
    run = running()
    parts = {"job": run.job, "record": run.records[0], "gpu": run.records[0].gpus[0]}
    setattr(parts[part], field, value)
    assert idle_period(run) is None


@pytest.mark.parametrize("other", [make_gpu(BLIND), make_gpu(REST, WORK)])
def test_one_busy_or_unmeasured_gpu_means_not_idle(other):
    assert idle_period(running(make_gpu(REST), other)) is None


def test_a_new_record_with_old_readings_is_not_fresh():
    period = idle_period(running(make_gpu(REST, BLIND)))
    assert period.is_fresh(START + 3010, 60)
    assert not period.is_fresh(START + 6000, 60)
    assert not period.is_fresh(START + 2900, 60)


@given(st.lists(st.tuples(st.integers(1, 500), st.sampled_from([0, 0, 50, None])), min_size=1))
def test_an_idle_period_never_claims_time_that_was_busy_or_unread(phases):
    states = [util for seconds, util in phases for _ in range(seconds)]
    period = idle_period(running(make_gpu(*((seconds, util, 0) for seconds, util in phases))))
    if period:
        last = max(at for at, util in enumerate(states, 1) if util is not None)
        assert set(states[last - round(period.idle_s) : last]) == {0}
        assert period.read_until <= START + last
        assert 50 not in states[max(0, round(period.since - START)) :]


ON = Idle(warn_after_s=600, cancel="on", cancel_after_s=1000)
NOW = START + 3600
WARNING = IdleWarning(START + 2000, True, START + 1990, START + 3000)


@pytest.mark.parametrize(
    ("warning", "idle", "warn", "cancel"),
    [
        (WARNING, ON, False, True),
        (None, ON, True, False),
        (WARNING, replace(ON, cancel="off"), False, False),
        (replace(WARNING, reached_user=False), ON, False, False),
        (replace(WARNING, cancel_at=None), ON, True, False),
        (replace(WARNING, cancel_at=NOW + 1), ON, False, False),
        (WARNING, replace(ON, cancel_after_s=2000), False, False),
        (replace(WARNING, read_until=START + 500), ON, True, False),
        (replace(WARNING, read_until=START + 500), replace(ON, cancel="off"), False, False),
        (replace(WARNING, acted_on=True), ON, False, False),
    ],
)
def test_a_cancellation_needs_a_delivered_warning_of_this_idle_period(warning, idle, warn, cancel):
    period = idle_period(running())
    assert needs_warning(period, warning, idle) is warn
    assert is_due_cancellation(period, warning, idle, NOW) is cancel


def test_a_heterogeneous_job_is_never_cancelled():
    assert not is_due_cancellation(idle_period(running(job_id="41+0")), WARNING, ON, NOW)


def a_slice(*phases):
    return make_gpu(*phases, slice_profile="1g.10gb", card_share=1 / 7)


def test_a_slice_without_utilization_is_idle_only_while_no_process_is_attached():
    empty = idle_period(running(a_slice((3600, None, 0))))
    assert empty.idle_s == 3600
    assert empty.is_fresh(START + 3600, 60)
    assert 2800 < idle_period(running(a_slice((600, None, 900), (3000, None, 0)))).idle_s <= 3000
    assert idle_period(running(a_slice((3600, None, 900)))) is None


def test_a_slice_whose_video_engines_cannot_be_read_is_not_idle_under_a_process():
    gpu = a_slice(REST)
    gpu.attached_s = gpu.own_attached_s = 3000
    assert idle_period(running(gpu)) is None


def test_a_gpu_that_says_0_while_it_computes_is_not_idle():
    gpu = make_gpu((3600, 0, 40000, 390))
    gpu.sm_pct, gpu.attached_s, gpu.own_attached_s = 95, 3600, 3600
    assert idle_period(running(gpu)) is None
