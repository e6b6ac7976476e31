"""Torn stamps, second writers and runs of NUL bytes cost their own rows and nothing more."""

import io
import random
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.standalone.log.lines import numbered_lines
from gpueff.standalone.log.samples import LogError
from tests.gpueff.standalone.log.writers import WRITERS, figures, query_csv, read, smi_time, steady

POLLS = steady(121, (10, 3000), step_s=10)
writers = st.sampled_from(list(WRITERS)).map(WRITERS.get)
rows = st.sampled_from([0, 1, 120]) | st.integers(0, 120)


def assert_twenty_minutes_at_ten_percent(text, lost_s=0):
    run, notes = read(text)
    assert figures(run) == [(10, 3000)]
    assert 1200 - lost_s <= run.job.elapsed_s <= 1200
    return run, notes


def stamped(lines):
    return [at for at, line in enumerate(lines) if line.count(":") == 2 and line[0] not in "|#"]


@given(writers, rows, st.integers(0, 23), st.integers(1, 12))
def test_a_stamp_that_lost_some_characters(write, row, place, lost):
    lines = write(POLLS).splitlines(keepends=True)
    at = stamped(lines)[row]
    end = lines[at].rindex(":") + 3
    place %= end
    lines[at] = lines[at][:place] + lines[at][min(end, place + lost) :]
    run, _ = assert_twenty_minutes_at_ten_percent("".join(lines), lost_s=10)
    assert run.figures.coverage_pct > 99


@given(writers, rows, st.integers(2, 22), st.sampled_from([-1, 1]))
def test_a_stamp_that_is_hours_off(write, row, hours, sign):
    polls = list(POLLS)
    polls[row] = (polls[row][0] + sign * hours * 3600, polls[row][1])
    _, notes = assert_twenty_minutes_at_ten_percent(write(polls), lost_s=10)
    assert "skipped line" in notes[-1]


@given(writers, st.integers(2, 40), st.integers(0, 9), st.integers(0, 99))
def test_two_writers_that_flush_in_blocks(write, block, lag_s, seed):
    queues = [list(POLLS), steady(120, (10, 3000), step_s=10, start_s=lag_s)]
    polls, chance = [], random.Random(seed)
    while any(queues):
        for queue in queues:
            size = block + chance.randrange(3)
            polls += queue[:size]
            del queue[:size]
    assert_twenty_minutes_at_ten_percent(write(polls), lost_s=10)


@given(writers, st.integers(1, 5), st.integers(8, 30), st.integers(6, 40))
def test_old_rows_in_place_of_new_ones(write, count, every, age):
    polls = [
        (at_s - 10 * age * (every - count <= row % every and row < 115), gpus)
        for row, (at_s, gpus) in enumerate(POLLS)
    ]
    if 2 * count < every:
        _, notes = assert_twenty_minutes_at_ten_percent(write(polls))
        assert "skipped line" in notes[-1]


@given(writers, st.floats(0.3, 0.9), st.integers(0, 300), st.sampled_from([1, 4096, 200_000]))
def test_a_run_of_nul_bytes(write, place, lost, count):
    text = write(POLLS)
    at = int(place * len(text))
    _, notes = assert_twenty_minutes_at_ten_percent(text[:at] + "\0" * count + text[at + lost :])
    assert "skipped line" in notes[-1]


@pytest.mark.parametrize("form", WRITERS)
def test_nul_bytes_before_the_log(form):
    assert_twenty_minutes_at_ten_percent("\0" * 100_000 + WRITERS[form](POLLS), lost_s=10)


def test_endless_nul_bytes_are_refused():
    class Zeros(io.TextIOBase):
        def readline(self, size):
            return "\0" * size

    with pytest.raises(LogError, match="line 1 holds over 256 MiB of NUL bytes"):
        next(numbered_lines(Zeros()))


def test_a_torn_row_makes_no_second_gpu():
    rows = [f"GPU-abcd, {1_790_000_000 + at_s}, 10, 3000\n" for at_s, _ in POLLS]
    rows[50] = rows[50][6:]
    text = "uuid, timestamp, utilization.gpu, memory.used\n" + "".join(rows)
    assert assert_twenty_minutes_at_ten_percent(text)[1] == ["skipped line 52: not a whole reading"]


def test_the_end_of_summer_time_is_no_second_node():
    polls = steady(360, (90, 9000), step_s=10) + steady(360, (0, 0), step_s=10)
    run, _ = read(query_csv(polls, stamp=smi_time, start=datetime(2026, 10, 25, 2, 0, 3)))
    assert (len(run.gpus), run.job.elapsed_s) == (1, 7180)


def test_shuffled_rows_are_refused():
    with pytest.raises(LogError, match="sort the rows"):
        read(query_csv(random.Random(1).sample(POLLS, len(POLLS))))
