"""Arrays, sessions, short trials, summaries, comments and runs without Slurm."""

from dataclasses import replace

import pytest

from gpueff.advice.judge import judge, judge_together, smallest_slice
from gpueff.base.validation import ShapeError
from gpueff.inventory.model import Inventory
from gpueff.model.comment import read_text_comment, text_comment
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.reports.job.guidance import worded
from gpueff.settings.load import settings_from
from tests.gpueff.advice import sites
from tests.gpueff.advice.sites import SLICES, codes, options, site, verdict_at
from tests.gpueff.advice.test_scenarios import LEFT_ALONE, SCENARIOS
from tests.rigs.builders import make_gpu, make_run

DEFAULTS = settings_from({})


def task(*phases, **job):
    return make_run(make_gpu(*phases), job_id="41_1", **job)


def array(*tasks):
    return judge_together(iter(tasks), site(SLICES), DEFAULTS)


def test_short_idle_tasks_add_up():
    idle = task((60, 0, 0))
    assert codes(array(idle)) == ["too-little-data"]
    verdict = array(*[idle] * 3000, task((60, None, None)))
    assert codes(verdict) == ["unused"]
    assert verdict.wasted_gpu_hours == pytest.approx(50)


def test_idle_tasks_among_busy_ones():
    (finding,) = worded(array(*[task((60, 0, 0))] * 90, *[task((60, 95, 9000))] * 10))
    assert (finding.code, finding.sbatch) == ("some-unused", [])
    assert "90 of 100 tasks" in finding.text


def test_tasks_that_mostly_start_up():
    (finding,) = worded(array(*[task((40, 0, 0), (20, 95, 9000))] * 100))
    assert (finding.code, "40 seconds a task" in finding.text) == ("idle-start", True)


@pytest.mark.parametrize(
    ("odd_one", "profile"),
    [
        (task((60, 10, 4096)), "1g.10gb"),
        (task((60, 10, 20000)), "3g.40gb"),
        (task((60, 50, 4096)), "3g.40gb"),
        (task((60, 99, 4096)), None),
        (task((60, 10, 4096), state="OUT_OF_MEMORY"), None),
        (task((60, None, None)), None),
    ],
)
def test_one_advice_is_safe_for_every_task(odd_one, profile):
    verdict = array(*[task((60, 10, 4096))] * 99, odd_one)
    assert codes(verdict) == ["too-large" if profile else "low-use"]
    assert profile is None or profile in options(verdict)[1]


def test_an_arrays_time_suits_its_longest_task():
    tasks = [task((seconds, 10, 4096), time_limit_s=7200) for seconds in (60, 7000, 600)]
    assert options(array(*tasks))[-1] == "--time=04:00:00"


def test_tasks_that_never_started_are_left_out():
    waiting = Run(replace(make_run().job, start=None, end=None, elapsed_s=0, state="PENDING"))
    assert array(waiting).findings == array().findings == []
    assert codes(array(waiting, make_run())) == ["too-large"]


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"batch": False}, "Exit the session"),
        ({"name": "sys/dashboard/sys/jupyter"}, "Delete the session"),
    ],
)
def test_sessions_have_their_own_words_and_thresholds(job, words):
    forgotten = make_gpu((600, 90, 4096), (7200, 0, 4096))
    verdict = verdict_at(SLICES, make_run(forgotten, **job))
    assert verdict.interactive
    assert words in worded(verdict)[0].text
    lenient = {"interactive": {"min_idle_s": 9000, "low_use_pct": 5}}
    for gpus in ([forgotten], []):
        assert codes(verdict_at(SLICES, make_run(*gpus, **job), advice=lenient)) == []
        assert codes(verdict_at(SLICES, make_run(*gpus), advice=lenient)) != []


def test_the_site_adds_its_sentence_and_link():
    notes = {"Too_Large": {"text": "Slices\nare free.", "link": "https://example.org/mig"}}
    (finding,) = worded(verdict_at(SLICES, make_run(), advice={"notes": notes}))
    assert " Slices are free. See https://example.org/mig" in finding.text


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"advice": {"low_use_pct": 300}}, "low_use_pct"),
        ({"advice": {"max_slowdown": 0.5}}, "max_slowdown"),
        ({"site": {"gpus": {"t4": {"max_cpus_per_gpu": 0}}}}, "site.gpus.t4"),
    ],
)
def test_senseless_settings_are_named(sections, cause):
    with pytest.raises(ShapeError, match=cause):
        settings_from(sections)


@pytest.mark.parametrize(
    ("late_s", "seconds", "util_pct", "code"),
    [
        (0.7, 19, 10, "too-large"),
        (2.5, 8, 10, "too-large"),
        (0.7, 9, 0, "unused"),
        (9, 9, 0, "too-little-data"),
    ],
)
def test_a_trial_of_seconds(late_s, seconds, util_pct, code):
    run = make_run(make_gpu((late_s, None, None), (seconds, util_pct, 4096)))
    assert codes(verdict_at(SLICES, run, advice={"min_elapsed_s": 5})) == [code]


def test_a_jobs_own_summary_gets_the_same_advice_unless_it_sees_a_part():
    unknown = dict.fromkeys(("state", "end", "eligible", "cpu_time_s", "ram_used_mib"))
    live = make_run(**unknown)
    assert worded(verdict_at(SLICES, live)) == worded(verdict_at(SLICES, make_run()))
    assert verdict_at(SLICES, replace(live, source=Source.ONE_NODE)).findings == []


def from_comment(run):
    return read_text_comment(replace(run.job), text_comment(run))


@pytest.mark.parametrize(
    "name",
    [
        "10% and 4 GiB",
        "never used",
        "one of four works",
        "long preparation",
        "8 idle hours (case 27)",
        "light work, then 8 idle hours (case 27)",
        "95% of memory (case 26)",
        "low use on two",
    ],
)
def test_a_comment_supports_the_plain_findings(name):
    conf, run, expected = SCENARIOS[name]
    assert codes(verdict_at(conf, from_comment(run))) == expected.split()


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_a_comment_blames_no_job_that_its_record_would_not(name):
    conf, run, _ = SCENARIOS[name]
    assert verdict_at(conf, from_comment(run)).wasted_gpu_hours == 0


def test_a_comment_does_not_take_light_use_for_idleness():
    flicker = make_run(make_gpu((3600, 6, 900), (9000, 3, 900)))
    assert codes(verdict_at(SLICES, from_comment(flicker))) == ["too-large"]


def test_without_slurm_advice_names_catalog_models():
    verdict = judge(replace(make_run(), source=Source.RUN), Inventory(), DEFAULTS)
    (finding,) = worded(verdict)
    assert (finding.code, finding.sbatch, verdict.advised_gpu.label) == ("too-large", [], "T4")
    assert "1g.10gb slice of an A100 80GB" in finding.text


def test_without_an_inventory_nothing_is_claimed_of_the_site():
    (finding,) = worded(judge(make_run(), Inventory(), DEFAULTS))
    assert (finding.code, "smaller" in finding.text) == ("low-use", False)


def test_the_slice_that_a_site_could_offer():
    part, slowdown = smallest_slice(make_run(make_gpu((60, 10, 15000))), DEFAULTS)
    assert (part.profile, slowdown) == ("1g.20gb", pytest.approx(0.9 + 0.1 * 108 / 14, abs=0.01))
    assert smallest_slice(make_run(make_gpu((3600, 10, 4096), **sites.T4)), DEFAULTS) is None


def test_waste_on_a_slice_counts_by_its_share():
    device = {"name": "NVIDIA H100 80GB HBM3 MIG 1g.10gb", "card_share": 1 / 7}
    run = make_run(make_gpu((7 * 3600, 0, 0), mem_total_mib=9984, **device))
    assert verdict_at(SLICES, run).wasted_gpu_hours == pytest.approx(1)
