"""A counter that is stuck at 100 beside GPM, under work that comes and goes."""

import pytest

from tests.slurm_hooks.recorder.test_signals import held


@pytest.mark.parametrize("period_s", [10, 15, 60])
def test_the_pauses_count_as_idle(period_s):
    def gpm(at_s):
        return 40 if (at_s - 1) % period_s < 5 else 0

    usage = held(util=100, gpm=gpm).usage
    assert usage.util_pct == pytest.approx(40 * 5 / period_s, abs=1)
    assert usage.covered_s == pytest.approx(300, abs=1)


def test_gpm_that_falls_silent_under_power_is_not_believed():
    signals = {"gpm": lambda at_s: 40 if at_s < 8 else 0, "watts": 350}
    assert held(util=100, **signals).usage.util_pct > 95
