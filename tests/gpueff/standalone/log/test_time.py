"""Holes, coarse times, clocks that step, and polls that do not name their GPUs."""

import contextlib
from datetime import datetime
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.model.record import Span
from gpueff.standalone.log.samples import LogError
from tests.gpueff.standalone.log.writers import (
    OLD_TABLE,
    WITHOUT_INDEX,
    dmon,
    figures,
    query_csv,
    read,
    steady,
    tables,
)


def by_minute(moment):
    return moment.strftime("%Y-%m-%d %H:%M")


def by_second(moment):
    return moment.strftime("%Y-%m-%d %H:%M:%S")


def day_first(moment):
    return moment.strftime("%d/%m/%Y %H:%M:%S")


@pytest.mark.parametrize("write", [query_csv, tables, lambda polls: dmon(polls, "DT")])
def test_a_hole_between_two_runs_is_uncovered(write):
    run, _ = read(write(steady(61, (100, 9)) + steady(61, (50, 9), start_s=7500)))
    assert run.figures.util_pct == 75
    assert run.figures.coverage_pct == pytest.approx(100 * 600 / 7800)
    assert run.gpus[0].usage.gaps == [Span(300, 7200)]


def test_a_hole_is_uncovered_where_seconds_were_dropped():
    polls = steady(61, (100, 9)) + steady(61, (50, 9), start_s=7520)
    run, _ = read(query_csv(polls, stamp=by_minute))
    assert (run.figures.util_pct, run.gpus[0].usage.covered_s, run.job.elapsed_s) == (75, 600, 7820)


@pytest.mark.parametrize("before", [1, 2, 50])
@pytest.mark.parametrize("after", [2, 50])
def test_a_hole_is_found_at_either_end(before, after):
    run, _ = read(query_csv(steady(before, (9, 9)) + steady(after, (9, 9), start_s=900)))
    assert run.gpus[0].usage.covered_s == 5 * (before + after - 2)


def test_a_slower_second_run_is_not_a_row_of_holes():
    polls = steady(101, (100, 9), step_s=1) + steady(30, (0, 9), step_s=60, start_s=160)
    run, _ = read(query_csv(polls))
    assert (run.figures.coverage_pct, run.gpus[0].usage.busy_s) == (100, 100)


@pytest.mark.parametrize("write", [query_csv, tables])
@pytest.mark.parametrize("times_s", [(0, 3000), (0, 30_000), (0, 700, 1900, 3800)])
def test_looks_before_and_after_the_work_do_not_make_it_idle(write, times_s):
    run, (note,) = read(write([(at_s, [(0, 300)]) for at_s in times_s]))
    assert (run.figures.util_pct, run.figures.mem_peak_mib) == (None, 300)
    assert run.figures.not_measured == "the log has too few polls"
    assert "too few or too far apart" in note


@pytest.mark.parametrize("times_s", [(0, 60), (0, 600, 1203), (0, 3600, 7200)])
def test_a_few_polls_count_if_they_are_near_or_keep_a_beat(times_s):
    run, _ = read(tables([(at_s, [(40, 9)]) for at_s in times_s]))
    assert (run.figures.util_pct, run.figures.coverage_pct) == (40, 100)


@pytest.mark.parametrize("lag_s", [0, 0.03, 0.4])
def test_two_nodes_in_one_file_are_pointed_out(lag_s):
    polls = steady(40, (90, 9), (80, 9)) + steady(40, (0, 9), (0, 9), start_s=lag_s)
    with pytest.raises(LogError, match="several nodes are mixed"):
        read(query_csv(sorted(polls)))
    alike = [(at_s, [(90, 9)]) for at_s, _ in sorted(polls)]
    assert "the same GPU 2 times" in read(query_csv(alike))[1][0]


@pytest.mark.parametrize(("stamp", "step_s"), [(by_minute, 5), (by_second, 0.25), (by_second, 5)])
def test_coarse_times_are_not_taken_for_several_nodes(stamp, step_s):
    assert read(query_csv(steady(90, (5, 9), (7, 9), step_s=step_s), stamp=stamp))[1] == []


def test_a_clock_set_back_loses_one_interval_and_is_told():
    run, notes = read(query_csv(steady(61, (100, 9)) + steady(61, (50, 9), start_s=-3300)))
    assert (run.figures.util_pct, run.job.elapsed_s) == (75, 600)
    assert "backwards at line 63" in notes[0]


def test_a_date_that_reads_in_two_ways_is_not_guessed():
    noon = datetime(2026, 2, 1, 12)
    text = query_csv(steady(9, (5, 9)), stamp=day_first, start=noon)
    run, notes = read(text)
    assert (figures(run), run.job.start) == ([(5, 9)], 0)
    assert "--date-order" in notes[0]
    assert read(text, date_order="dmy")[0].job.start == noon.timestamp()

    days_later = text + query_csv(steady(9, (5, 9), start_s=200_000), stamp=day_first, start=noon)
    with pytest.raises(LogError, match=r"line 12: the date 03/02/2026 .* --date-order"):
        read(days_later)
    assert read(days_later, date_order="dmy")[0].job.elapsed_s == 200_040


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %H:%M:%S"])
def test_midnight_settles_the_order_of_a_date(form):
    late = datetime(2026, 2, 1, 23, 59)
    run, notes = read(query_csv(steady(61, (5, 9)), stamp=lambda t: t.strftime(form), start=late))
    assert (run.job.start, run.job.elapsed_s, notes) == (late.timestamp(), 300, [])


@pytest.mark.parametrize("step_s", [0.1, 1, 60])
@pytest.mark.parametrize("count", [1, 2, 8])
def test_gpus_that_look_alike_are_counted_by_their_times(count, step_s):
    polls = steady(40, *[(10 * n, 500) for n in range(count)], step_s=step_s)
    run, _ = read(query_csv(polls, columns=WITHOUT_INDEX))
    assert figures(run) == [(10 * n, 500) for n in range(count)]


def test_a_lost_row_does_not_shift_the_gpus_after_it():
    lines = query_csv(steady(40, (90, 9), (50, 9), (0, 9)), columns=WITHOUT_INDEX).splitlines(True)
    del lines[30]
    assert figures(read("".join(lines))[0]) == [(90, 9), (50, 9), (0, 9)]


def test_where_nothing_tells_gpus_apart_the_user_is_told_and_can_say():
    text = query_csv(steady(40, (90, 9), (0, 9), step_s=1), columns=WITHOUT_INDEX, stamp=by_second)
    assert "read as one GPU (--gpu-count" in read(text)[1][0]
    assert figures(read(text, gpu_count=2)[0]) == [(90, 9), (0, 9)]


readings = st.tuples(st.integers(0, 100), st.integers(0, 81920))
writers = st.sampled_from(
    [
        query_csv,
        lambda polls: query_csv(polls, columns=WITHOUT_INDEX, units=False),
        lambda polls: dmon(polls, "DT"),
        lambda polls: tables(polls, OLD_TABLE),
    ]
)


@given(st.data(), st.integers(1, 4), writers)
def test_the_mean_is_weighted_by_the_interval_before_each_sample(data, gpu_count, write):
    gpus = st.lists(readings, min_size=gpu_count, max_size=gpu_count)
    steps = data.draw(st.lists(st.tuples(st.integers(4, 9), gpus), min_size=4, max_size=30))
    times = list(accumulate(step_s for step_s, _ in steps))
    run, _ = read(write([(at_s, poll) for at_s, (_, poll) in zip(times, steps, strict=True)]))
    assert len(run.gpus) == gpu_count
    for index, gpu in enumerate(run.gpus):
        busy = sum(step_s * poll[index][0] for step_s, poll in steps[1:])
        assert gpu.usage.util_pct == pytest.approx(busy / (times[-1] - times[0]), abs=0.01)
        assert gpu.usage.mem_peak_mib == max(poll[index][1] for _, poll in steps)


@given(
    st.lists(st.integers(0, 100), min_size=40, max_size=90),
    st.integers(0, 59),
    st.sampled_from([(by_minute, 5), (by_minute, 20), (by_second, 0.1), (by_second, 0.25)]),
)
def test_dropping_seconds_or_milliseconds_changes_nothing(utils, start_s, coarsely):
    stamp, step_s = coarsely
    polls = [(start_s + n * step_s, [(util, 9)]) for n, util in enumerate(utils)]
    exact = read(query_csv(polls))[0].gpus[0].usage
    coarse = read(query_csv(polls, stamp=stamp, columns=WITHOUT_INDEX))[0].gpus[0].usage
    assert coarse.util_pct == pytest.approx(exact.util_pct, abs=0.01)
    assert coarse.covered_s == pytest.approx(exact.covered_s, abs=0.01)


edits = st.tuples(
    st.floats(0, 1), st.integers(0, 40), st.text('0123456789,;:./-+"|%# \t\n\r\0e²٣TZ', max_size=12)
)


@given(writers, st.lists(edits, max_size=6))
def test_a_damaged_log_gives_sane_figures_or_one_line(write, damage):
    text = write(steady(12, (40, 900), (0, 3)))
    for place, lost, inserted in damage:
        at = int(place * len(text))
        text = text[:at] + inserted + text[at + lost :]
    with contextlib.suppress(LogError):
        run, _ = read(text)
        assert 0 <= (run.figures.util_pct or 0) <= 100
        assert 0 <= (run.figures.coverage_pct or 0) <= 100
