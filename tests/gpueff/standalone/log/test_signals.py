"""A log whose utilization and power disagree."""

from datetime import datetime, timedelta

import pytest

from gpueff.model.contradictions import MISSED_WORK, STRAY_WORK
from tests.gpueff.standalone.log.writers import read


def figures_at_450_w(percents, step_s):
    rows = ["timestamp, utilization.gpu [%], power.draw [W]"]
    for number, percent in enumerate(percents):
        moment = datetime(2026, 3, 2, 10) + timedelta(seconds=number * step_s)
        rows.append(f"{moment:%Y/%m/%d %H:%M:%S}.000, {percent} %, 450.00 W")
    return read("\n".join(rows) + "\n")[0].figures


@pytest.mark.parametrize("step_s", [1, 5, 60])
def test_polls_that_fall_between_bursts_are_no_stuck_counter(step_s):
    figures = figures_at_450_w([100, *[0, 0, 0, 100, 100, 100] * 4], step_s)
    assert figures.util_pct == pytest.approx(50)


@pytest.mark.parametrize("step_s", [5, 60])
@pytest.mark.parametrize("percents", [[0] * 5, [0] * 200, [100] * 170 + [0] * 30])
def test_a_counter_that_stays_at_0_under_power_is_not_believed(percents, step_s):
    assert figures_at_450_w(percents, step_s).not_measured == MISSED_WORK


@pytest.mark.parametrize(
    ("mem_mib", "watts", "reason"), [(0, 60, STRAY_WORK), (900, 60, None), (0, 450, None)]
)
def test_an_empty_and_cool_card_is_not_fully_busy(mem_mib, watts, reason):
    rows = ["timestamp, utilization.gpu [%], memory.used [MiB], power.draw [W]"]
    rows += [f"2026/03/02 10:{n:02}:00.000, 100 %, {mem_mib} MiB, {watts} W" for n in range(20)]
    assert read("\n".join(rows) + "\n")[0].figures.not_measured == reason
