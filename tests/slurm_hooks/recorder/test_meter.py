import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.model.record import MAX_GAPS, MAX_IDLE_SPANS, Span
from gpueff.slurm_hooks.recorder.meter import Meter
from gpueff.slurm_hooks.recorder.timeline import MAX_BUCKETS
from tests.rigs.builders import START, make_gpu, make_run

phases = st.lists(
    st.tuples(
        st.integers(1, 100_000),
        st.none() | st.sampled_from([0, 0, 100]) | st.integers(0, 100),
        st.integers(0, 80_000),
    ),
    min_size=1,
    max_size=40,
)


@given(phases)
def test_totals_are_exact_however_the_timeline_merges(phases):
    usage = make_gpu(*phases).usage
    covered = [(seconds, util) for seconds, util, _ in phases if util is not None]
    assert usage.covered_s == sum(seconds for seconds, _ in covered)
    assert usage.busy_s == pytest.approx(sum(seconds * util / 100 for seconds, util in covered))
    assert usage.mem_peak_mib == max(mem for *_, mem in phases) == max(usage.timeline.mem_mib)
    assert max(len(usage.timeline.util_pct), len(usage.timeline.mem_mib)) <= MAX_BUCKETS
    assert len(usage.gaps) <= MAX_GAPS
    active = [place for place, (_, util) in enumerate(covered) if util]
    before, after = (covered[: active[0]], covered[active[-1] + 1 :]) if active else (covered,) * 2
    assert usage.idle_start_s == sum(seconds for seconds, _ in before)
    assert usage.idle_tail_s == sum(seconds for seconds, _ in after)


def test_time_without_readings_is_neither_idle_nor_busy():
    usage = make_gpu((100, 80, 1), (100, 0, 1), (500, None, None), (50, 0, 1)).usage
    assert (usage.covered_s, usage.util_pct) == (250, 32)
    assert usage.gaps == [Span(200, 500)]
    assert usage.idle_spans == [Span(100, 100), Span(700, 50)]
    assert (usage.idle_tail_s, usage.idle_streak_s) == (150, 50)
    assert None in usage.timeline.util_pct


@pytest.mark.parametrize("count", [0, 30, MAX_IDLE_SPANS + 100])
def test_all_stalls_are_counted_and_idle_ends_are_none(count):
    work = [(60, 90, 1), (40, 0, 1), (60, 90, 1), (5, 0, 1)] * count
    tail = [(100, 0, 1), (10, None, None), (100, 0, 1)]
    usage = make_gpu((300, 0, 1), *work, (60, 90, 1), *tail).usage
    assert (usage.stall_count, usage.stall_s) == (count, 40 * count)
    assert [span.length_s for span in usage.stalls] == [40] * min(count, MAX_IDLE_SPANS - 3)


def test_stalls_and_gpm_after_the_jobs_end_are_cut():
    gpu = make_gpu(*[(64, 90, 1), (64, 0, 1)] * 8, (64, 90, 1))
    gpu.usage.timeline.sm_pct = gpu.usage.timeline.util_pct[:]
    run = make_run(gpu)
    run.job.end = START + 320
    usage = run.gpus[0].usage
    assert (usage.stall_count, usage.stall_s, len(usage.stalls)) == (2, 128, 2)
    assert usage.timeline.sm_pct == usage.timeline.util_pct


def test_nothing_read_is_unknown_and_not_zero():
    usage = Meter().usage()
    assert (usage.util_pct, usage.mem_peak_mib, usage.energy_wh) == (None, None, None)


def test_the_working_phase_is_found_within_an_interval():
    meter = Meter()
    meter.add_utilization(0, 10, [0, 0, 100, 0, 50, 0, 0, 0, 0, 0])
    usage = meter.usage()
    assert (usage.working, usage.working_s, usage.busy_s) == (Span(2, 3), 3, 1.5)


def test_saturated_time_is_kept_by_power():
    bands = make_gpu(
        (60, 100, 1, 90), (40, 100, 1, 390), (30, 50, 1, 90)
    ).usage.saturated_s_by_power
    assert {band: seconds for band, seconds in enumerate(bands) if seconds} == {4: 60, 19: 40}


def test_time_at_the_memory_peak_starts_again_with_a_higher_peak():
    usage = make_gpu((100, 0, 1000), (300, 0, 60000), (100, 0, 60100), (50, 0, 500)).usage
    assert (usage.mem_at_peak_s, usage.mem_covered_s) == (400, 550)


def test_a_usage_is_not_changed_by_later_readings():
    meter = Meter(400)
    meter.add_utilization(0, 5, [100], 300)
    earlier = meter.usage()
    before = repr(earlier)
    meter.add_utilization(50, 5000, [95], 300)
    assert repr(earlier) == before
