from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.advice.findings import Verdict
from gpueff.model.run import Run
from gpueff.reports.charts.chart import HEAT_COLORS, Box, chart_of, outlines, round_ticks
from gpueff.reports.charts.rows import MAX_ROWS
from tests.reports.charts import samples
from tests.reports.charts.samples import ADVICE
from tests.rigs.builders import make_gpu, make_run


def chart(*runs, verdict=None):
    return chart_of(list(runs), [verdict or Verdict()] * len(runs))


def value_at(steps, seconds):
    return next((step.value for step in steps if step.start_s <= seconds < step.end_s), None)


def test_each_panel_holds_the_readings():
    panels = chart(samples.interrupted()).panels
    found = [[value_at(panel.series[0], s) for s in (300, 1000, 2100, 3000)] for panel in panels]
    assert found == [[0, 40, None, 20], [0, 4, None, 8], [60, 180, None, 120]]
    assert [len(outlines(panel.series[0])) for panel in panels] == [2, 2, 2]


def test_idle_and_uncovered_time_are_exact():
    for panel in chart(samples.interrupted()).panels:
        assert (panel.idle, panel.gaps) == ([Box(0, 600, 0)], [Box(1800, 2400, 0)])


def test_levels_are_capacity_advice_and_limit():
    _, memory, power = chart(samples.interrupted(), verdict=ADVICE).panels
    assert [level[:2] for level in memory.levels + power.levels] == [
        (80, "capacity 80.0 GiB"),
        (15, "advised: T4, 15.0 GiB"),
        (400, "limit 400 W"),
    ]


def test_advice_for_only_some_runs_is_not_drawn():
    memory = chart_of(samples.array(2), [ADVICE, Verdict()]).panels[-2]
    assert [level.label for level in memory.levels] == ["capacity 80.0 GiB"]


def test_a_few_gpus_get_lines_and_lanes_and_more_a_heat_map():
    kinds = {n: [panel.kind for panel in chart(samples.several(n)).panels] for n in (4, 5)}
    assert kinds == {4: ["lanes", "lines", "lines", "lines"], 5: ["heat"] * 3}
    cells = chart(samples.several(11)).panels[0].cells
    assert Box(0, 3600, 0) in cells[HEAT_COLORS[0]]
    assert [(box.row, box.end_s) for box in cells[HEAT_COLORS[-1]]] == [(10, 3600)]


def test_a_silent_node_is_a_row_without_readings():
    row = chart(samples.two_nodes_one_silent()).rows[-1]
    assert (row.label, row.util_pct, row.gaps) == ("n2", [], [(0, 3600)])


def test_a_node_that_started_late_is_shifted():
    early, late = samples.interrupted(), make_run(make_gpu((3000, 70, 1)), nodes=["n2"])
    late.records[0].start += 600
    row = chart(Run(early.job, early.records + late.records)).rows[1]
    assert (row.gaps, value_at(row.util_pct, 601)) == ([(0, 600)], 70)


def test_time_after_the_last_reading_is_uncovered_only_once_the_job_has_ended():
    ended = make_run(make_gpu((1280, 50, 1)), elapsed_s=2000)
    assert chart(ended).rows[0].gaps == [(1280, 2000)]
    running = make_run(make_gpu((1280, 50, 1)), end=None)
    running.job.elapsed_s = 2000
    assert (chart(running).length_s, chart(running).has_gaps) == (1280, False)


def test_unmeasured_utilization_is_neither_zero_nor_idle():
    found = chart(samples.unmeasured())
    assert [panel.measured for panel in found.panels] == [False, True, False]
    assert (found.idle_label, found.has_gaps) == (None, False)


def test_a_shared_gpu_shows_the_jobs_own_use():
    gpu = make_gpu((3600, 90, 70000))
    gpu.own = make_gpu((3600, 5, 1024)).usage
    row = chart(make_run(gpu, gpu_shares=1)).rows[0]
    assert (value_at(row.util_pct, 9), value_at(row.mem_gib, 9)) == (5, 1)


def test_a_comment_gives_its_coarse_timeline():
    found = chart(samples.from_comment())
    assert value_at(found.rows[0].util_pct, 1000) == 40
    assert found.subtitle.endswith("from a partial record")


def test_without_readings_there_is_no_chart():
    assert chart(samples.unrecorded()) is None
    assert chart(make_run(make_gpu((60, None, None)))) is None


def test_a_large_array_merges_rows_and_says_so():
    found = chart(*samples.array(1000))
    assert len(found.rows) <= MAX_ROWS
    assert sum(row.gpu_count for row in found.rows) == 1000
    assert [value_at(found.rows[n].util_pct, 500) for n in (0, -1)] == [0, 90]
    assert "a row merges up to 8 GPUs" in found.subtitle


def test_every_stall_is_marked():
    found = chart(samples.stalling(300))
    assert found.panels[0].idle == [Box(400 * n + 300, 400 * n + 400, 0) for n in range(300)]
    assert found.idle_label == "idle, 300 times"


def test_the_legend_admits_when_idle_stretches_were_dropped():
    assert "may be missing" in chart(samples.stalling(600)).idle_label


def test_an_old_record_gets_the_stalls_that_its_timeline_shows():
    run = make_run(make_gpu(*[(250, 90, 1), (150, 0, 1)] * 12))
    usage = run.records[0].gpus[0].usage
    usage.idle_spans, usage.stall_count = usage.idle_spans[-8:], None
    found = chart(run)
    assert "may be missing" in found.idle_label
    marked = [int(start_s // 400) for start_s, _ in found.rows[0].idle]
    assert marked == list(range(12))
    assert all(250 <= a % 400 < a % 400 + b - a <= 400 for a, b in found.rows[0].idle)


def test_a_short_stall_in_a_long_run_is_wide_enough_to_see():
    found = chart(make_run(make_gpu((99000, 90, 1), (40, 0, 1), (99000, 90, 1))))
    (box,) = found.panels[0].idle
    assert (box.start_s, box.end_s - box.start_s > found.length_s / 900) == (99000, True)


def test_sm_and_tensor_activity_get_panels_where_they_were_measured():
    _, sm, tensor, *_ = chart(samples.with_gpm(samples.interrupted())).panels
    assert (sm.title[:2], tensor.title[:6]) == ("SM", "Tensor")
    assert [value_at(panel.series[0], 1000) for panel in (sm, tensor)] == [20, 10]


def test_steps_are_bars_with_what_fits_of_their_names():
    found = chart(samples.with_steps(samples.interrupted(), *samples.STEPS))
    assert [bar[:4] for bar in found.steps] == [
        (0, 600, 0, "0: prepare"),
        (600, 3500, 0, "1: train"),
        (3500, 3600, 0, "3"),
        (900, 1300, 1, "2: tensorb…"),
    ]
    assert found.step_lines == [600, 900, 1300, 3500]
    assert chart(samples.with_steps(samples.interrupted(), samples.STEPS[0])).steps == []


def test_hundreds_of_steps_draw_no_lines_over_the_readings():
    found = chart(*samples.SHAPES["hundreds"]())
    assert (len(found.steps), found.step_lanes, found.step_lines) == (300, 1, [])
    assert found.steps_title == "300 srun steps"


def test_the_title_admits_when_steps_were_dropped():
    run = samples.with_steps(samples.interrupted(step_count=5000), *samples.STEPS)
    assert chart(run).steps_title == "The 4 longest of 5,000 srun steps"


def test_an_array_task_has_its_users_name_for_it():
    assert chart(samples.array(10)[4]).title == "Job 41_4 (train)"


@given(st.lists(st.tuples(st.integers(1, 9000), st.none() | st.integers(0, 100)), min_size=1))
def test_marks_stay_inside_the_run_and_apart(phases):
    found = chart(make_run(make_gpu((1, 1, 1), *((s, pct, 1) for s, pct in phases))))
    row = found.rows[0]
    for stretches in (row.gaps, row.idle):
        edges = [0, *(edge for stretch in stretches for edge in stretch), found.length_s]
        assert all(before <= after for before, after in pairwise(edges))
    assert not any(a < d and c < b for a, b in row.idle for c, d in row.gaps)


@given(st.floats(0.01, 1e7))
def test_ticks_span_the_axis(top):
    ticks = round_ticks(top, 4)
    assert 2 <= len(ticks) <= 5
    assert ticks[0] == 0
    assert top / 2 <= ticks[-1] <= top or ticks[-1] == pytest.approx(top)
