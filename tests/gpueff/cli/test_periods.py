import argparse
import contextlib
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.base.errors import UsageError
from gpueff.cli.periods import parse_time, period

NOW = datetime(2026, 6, 15, 10, 30).timestamp()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-01", "2026-03-01 00:00:00"),
        (" 2026/3/1 ", "2026-03-01 00:00:00"),
        ("2026-03-01T14:05", "2026-03-01 14:05:00"),
        ("2026-03-01 14:05:09", "2026-03-01 14:05:09"),
        ("03/01", "2026-03-01 00:00:00"),
        ("11/01", "2025-11-01 00:00:00"),
        ("03.01.25", "2025-03-01 00:00:00"),
        ("030125", "2025-03-01 00:00:00"),
        ("0301", "2026-03-01 00:00:00"),
        ("03/01/25-14:05", "2025-03-01 14:05:00"),
        ("14:05", "2026-06-15 14:05:00"),
        ("2:05 PM", "2026-06-15 14:05:00"),
        ("12:05am", "2026-06-15 00:05:00"),
        ("Today", "2026-06-15 00:00:00"),
        ("yesterday", "2026-06-14 00:00:00"),
        ("teatime", "2026-06-15 16:00:00"),
        ("now", "2026-06-15 10:30:00"),
        ("now-90", "2026-06-15 10:28:30"),
        ("now-1week", "2026-06-08 10:30:00"),
        ("NOW+2hours", "2026-06-15 12:30:00"),
        ("now-3d", "2026-06-12 10:30:00"),
        (f"uts{NOW:.0f}", "2026-06-15 10:30:00"),
    ],
)
def test_times_are_read_as_sacct_reads_them(text, expected):
    assert str(datetime.fromtimestamp(parse_time(text, NOW))) == expected


@pytest.mark.parametrize(
    "text", ["", "soon", "2026-02-30", "25/12", "24:00", "now-1month", "now-" + "9" * 5000, "1"]
)
def test_anything_else_is_refused_with_examples(text):
    with pytest.raises(UsageError, match="is not a time; write it like"):
        parse_time(text, NOW)


@given(st.text("0123456789-/.:T nowampdays+", max_size=20))
def test_no_text_gives_another_error_or_a_negative_time(text):
    with contextlib.suppress(UsageError):
        assert parse_time(text, NOW) >= 0


def test_a_period_defaults_to_the_days_before_its_end_and_cannot_run_backwards():
    args = argparse.Namespace(starttime=None, endtime="now-1day")
    assert period(args, 7, NOW) == (NOW - 8 * 86400, NOW - 86400)
    with pytest.raises(UsageError, match="after it ends"):
        period(argparse.Namespace(starttime="now", endtime="now-1day"), 7, NOW)
