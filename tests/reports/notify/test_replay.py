import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.reports.notify.digests import pause_s
from gpueff.reports.notify.replay import replay_user
from gpueff.settings.mail import Notify
from tests.reports.notify.mail_site import DAY


def test_a_replay_shows_whom_the_settings_would_have_mailed_and_sends_nothing(site):
    site.store(*(site.run(ago_s=(day + 0.5) * DAY) for day in range(20)))
    site.add(user="bob", hours=2), site.add(user="carol", ago_s=40 * DAY)
    assert site.gpueff("notify", "--replay", "-S", "now-30days", "-E", "now") == 0
    words = " ".join(site.out.split())
    assert "would have sent 3 digests to 1 user. 1 user with wasteful jobs stayed under" in words
    assert site.out.splitlines()[-1].split()[:4] == ["alice", "3", "14", "84.0"]
    site.configure(notify={"min_days_between": 0, "min_wasted_gpu_hours": 1})
    site.gpueff("notify", "--replay")
    assert "21 digests to 2 users" in " ".join(site.out.split())
    assert site.relay.attempts == site.ledger() == []


def test_waste_that_falls_out_of_the_lookback_never_adds_up():
    runs = [(day * DAY, 3.0) for day in (10, 30, 50, 55)]
    assert [(d.time, d.runs) for d in replay_user(runs, Notify(), 99 * DAY)] == [(55 * DAY, 2)]


@given(
    st.lists(st.tuples(st.integers(1, 60 * DAY), st.integers(1, 40).map(lambda n: n / 4))),
    st.integers(0, 10),
    st.integers(0, 20),
)
def test_replayed_digests_keep_the_rules_and_leave_nothing_due(runs, days, least):
    notify = Notify(least, days, lookback_days=1000)
    digests = replay_user(sorted(runs), notify, 100 * DAY)
    assert all(digest.avoidable_gpu_hours >= least for digest in digests)
    assert all(b.time - a.time >= pause_s(notify) - 1e-3 for a, b in itertools.pairwise(digests))
    left = sum(hours for _, hours in runs) - sum(digest.avoidable_gpu_hours for digest in digests)
    assert left == pytest.approx(0) or 0 < left < least
