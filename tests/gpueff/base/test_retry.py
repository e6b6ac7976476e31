from types import SimpleNamespace

import pytest

from gpueff.base import retry


@pytest.fixture
def pauses(monkeypatch):
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    monkeypatch.setattr(retry, "time", clock)
    return pauses


def test_pauses_grow_up_to_their_cap_and_the_last_attempt_is_at_the_limit(pauses):
    times = [sum(pauses) for _ in retry.attempts(13, 1, growth=2, max_pause_s=4)]
    assert times == [0, 1, 3, 7, 11, 13]


def test_no_time_still_allows_one_attempt(pauses):
    assert (len(list(retry.attempts(0, 1))), pauses) == (1, [])


def test_a_wait_ends_with_the_condition_or_the_limit(pauses):
    assert (retry.wait_until(lambda: len(pauses) == 2, 10, 1), sum(pauses)) == (True, 2)
    assert (retry.wait_until(lambda: False, 10, 1), sum(pauses)) == (False, 12)
