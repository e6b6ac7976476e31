"""One odd task does not speak for its array."""

import pytest

from gpueff.advice.judge import judge_together
from gpueff.settings.load import settings_from
from tests.gpueff.advice import sites
from tests.rigs.builders import make_run


def verdict_with(failures):
    """Of ten tasks that were busy 10% of six hours, of which some then ran out of memory."""
    runs = [make_run(job_id=f"41_{n}", job_id_raw=50 + n) for n in range(10)]
    for run in runs[:failures]:
        run.job.state, run.records[0].out_of_memory = "FAILED", True
    return judge_together(runs, sites.site(sites.SLICES), settings_from({}))


def test_a_task_that_ran_out_of_memory_does_not_hide_the_others_waste():
    verdict = verdict_with(failures=1)
    assert sites.codes(verdict) == ["out-of-memory", "low-use"]
    assert verdict.wasted_gpu_hours == pytest.approx(54)
    assert (verdict.findings[1].action, sites.options(verdict)) == ("rerun", [])


def test_an_array_that_mostly_ran_out_of_memory_is_told_only_that():
    assert sites.codes(verdict_with(failures=6)) == ["out-of-memory"]
