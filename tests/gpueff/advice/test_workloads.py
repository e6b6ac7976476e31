"""A workload's verdict, and what comes of its advice, over runs that follow one another."""

import random
from dataclasses import replace

import pytest

from gpueff.advice.briefs import brief_of, recent
from gpueff.advice.history import MAX_RUNS, advance, history_from, without
from gpueff.advice.outcomes import advice_outcome, backtest, change_of, way_back
from gpueff.advice.request import option_values
from gpueff.advice.workload import judge_in_workload, judge_workload
from gpueff.model.codec import decode, encode
from gpueff.model.history import History
from gpueff.reports.job.guidance import worded
from gpueff.settings.load import settings_from
from tests.gpueff.advice.sites import SLICE, SLICES, T4, codes, options, site, with_t4
from tests.rigs.builders import START, make_gpu, make_run

SETTINGS, SITE = settings_from({}), site(SLICES)
HOUR, EVER = 3600, (0, 2 * START)
TO_SLICE = ["--partition=mig", f"--gres=gpu:{SLICE}:1"]


def whole(seconds=HOUR, util=10, mib=4096, **job):
    return [make_gpu((seconds, util, mib))], {"time_limit_s": 4 * HOUR, **job}


def sliced(seconds=HOUR, mib=4096, **job):
    gpu = make_gpu(
        (seconds, 60, mib), mem_total_mib=9728, slice_profile="1g.10gb", card_share=1 / 7
    )
    where = {"nodes": ["m1"], "partition": "mig", "gpu_types": {SLICE: 1}}
    return [gpu], {"time_limit_s": 4 * HOUR, **where, **job}


def several(working, held=4, **job):
    gpus = [make_gpu((HOUR, 95 if n < working else 0, 60000), uuid=f"{n}") for n in range(held)]
    return gpus, job


def crash(kind):
    return kind(60, state="FAILED")


def lacks_memory():
    return sliced(60, mib=9700, state="FAILED")


def runs_of(*specs):
    """Each is submitted after the one before has ended."""
    runs, start = [], START
    for number, (gpus, job) in enumerate(specs, 100):
        runs.append(make_run(*gpus, start=start, job_id_raw=number, **job))
        start = runs[-1].job.end + 120
    return runs


def history_of(runs):
    return history_from(runs, SITE, SETTINGS)


def verdict_of(runs):
    history = history_of(runs)
    wanted = {brief.job_id_raw for brief in recent(history, SETTINGS)}
    chosen = [run for run in runs if run.job.job_id_raw in wanted]
    return judge_workload(history, chosen, SITE, SETTINGS)


def last_verdict(runs):
    return judge_in_workload(runs[-1], history_of(runs), SITE, SETTINGS)


def text_of(verdict):
    return repr(worded(verdict))


def in_passes(batches):
    known = {run.job.job_id_raw: run for batch in batches for run in batch}
    history = replace(history_of(batches[0][:1]), runs=[], advice=[])
    for batch in batches:
        history = advance(history, batch, lambda brief: known[brief.job_id_raw], SITE, SETTINGS)
        history = decode(History, encode(history))
    return history


def test_many_short_idle_runs_count():
    runs = runs_of(*[whole(540, util=0)] * 200)
    assert codes(verdict_of(runs)) == ["unused"]
    assert "20 runs did no work" in text_of(verdict_of(runs))
    first = judge_in_workload(runs[0], history_of(runs), SITE, SETTINGS)
    assert (codes(first), first.alike_runs) == (["unused"], 200)
    assert first.wasted_gpu_hours == pytest.approx(0.15)
    assert codes(last_verdict(runs[:1])) == ["too-little-data"]


def test_a_quick_exit_among_busy_runs_is_no_waste():
    runs = runs_of(*[whole(util=95)] * 3, whole(20, util=0))
    assert codes(last_verdict(runs)) == ["too-little-data"]
    assert codes(verdict_of(runs)) == []


@pytest.mark.parametrize("judged", [verdict_of, last_verdict])
class TestAdviceSuitsEveryRecentRun:
    def test_alike_runs(self, judged):
        verdict = judged(runs_of(*[whole()] * 5))
        assert (options(verdict), verdict.alike_runs) == (TO_SLICE, 5)
        assert "run time and card-hours" in text_of(verdict)
        assert "task" not in text_of(verdict)

    @pytest.mark.parametrize(
        "other",
        [
            whole(mib=70000),
            whole(mib=70000, cpus=8),
            whole(util=98),
            whole(60, mib=81000, state="FAILED"),
            whole(4 * HOUR, state="TIMEOUT"),
        ],
    )
    def test_one_that_needs_more(self, judged, other):
        verdict = judged(runs_of(whole(), other, whole(), whole()))
        assert options(verdict) == []
        assert verdict.alike_runs <= 2 or other[1].get("state") == "TIMEOUT"

    def test_one_that_leaves_no_room_for_larger_batches(self, judged):
        assert "batches" not in text_of(judged(runs_of(whole(mib=70000), whole())))

    def test_one_that_needs_a_larger_slice(self, judged):
        verdict = judged(runs_of(whole(mib=20000), whole(), whole()))
        assert verdict.advised_gpu.profile == "3g.40gb"

    def test_one_that_ran_much_longer(self, judged):
        verdict = judged(runs_of(whole(14000), whole(), whole()))
        assert verdict.findings[-1].change.time_s > 14000 * 1.2

    def test_a_typing_error_does_not_silence_it(self, judged):
        assert options(judged(runs_of(whole(), crash(whole), whole()))) == TO_SLICE

    def test_an_old_run_no_longer_counts(self, judged):
        assert options(judged(runs_of(whole(mib=70000), *[whole()] * 20))) == TO_SLICE

    def test_one_that_used_all_gpus(self, judged):
        assert options(judged(runs_of(several(1), several(1))))
        assert options(judged(runs_of(several(4), several(1)))) == []

    def test_one_that_used_its_ram(self, judged):
        light, heavy = (whole(util=95, ram_mib=200000.0, ram_used_mib=n) for n in (5e3, 19e4))
        assert options(judged(runs_of(light, light)))
        assert options(judged(runs_of(heavy, light))) == []


def test_advice_is_open_then_ignored_then_followed_and_gives_hours_back():
    runs = runs_of(whole(), whole(), whole(), sliced(4500))
    assert [history_of(runs[:n]).advice[0].status for n in (1, 3)] == ["open", "ignored"]
    assert history_of(runs[:3]).advice[0].lapsed_time is None
    history = history_of(runs)
    [advice] = history.advice
    assert (advice.status, advice.options, advice.job_id) == ("followed", TO_SLICE, "100")
    outcome = advice_outcome(history, advice, *EVER)
    assert (outcome.runs, outcome.ignored_runs, outcome.real_slowdown) == (1, 2, 1.25)
    assert outcome.given_back_gpu_hours == pytest.approx(1 - 1.25 / 7)
    assert advice_outcome(history, advice, 0, runs[-1].job.end).given_back_gpu_hours is None
    assert backtest(history, *EVER) == (3, 3)


@pytest.mark.parametrize("collected", [3, 4])
def test_only_the_first_run_after_a_change_says_what_it_saved(collected):
    runs = runs_of(whole(), whole(), whole(), sliced(), sliced())
    history = history_of(runs[:collected])
    change = change_of(brief_of(runs[3], SITE, SETTINGS), history, SETTINGS)
    assert (len(change.before), change.harm, change.slowdown) == (3, None, 1)
    assert change.given_back_gpu_hours == pytest.approx(6 / 7)
    assert change_of(brief_of(runs[4], SITE, SETTINGS), history_of(runs), SETTINGS) is None


def test_a_run_that_was_queued_before_the_advice_does_not_ignore_it():
    assert history_of(runs_of(whole(), whole(submit=START))).advice[0].status == "open"


def test_a_run_that_disproves_the_advice_does_not_ignore_it():
    history = history_of(runs_of(whole(), whole(mib=70000), whole()))
    assert [each.status for each in history.advice] == ["open"]
    assert backtest(history, *EVER) == (1, 0)


def test_a_smaller_card_gives_back_what_was_promised_if_the_estimate_holds():
    inventory = site(with_t4())
    [first] = runs_of(whole())
    verdict = judge_in_workload(
        first, history_from([first], inventory, SETTINGS), inventory, SETTINGS
    )
    seconds = round(HOUR * verdict.findings[0].evidence["slowdown"])
    where = {"nodes": ["t1"], "partition": "small", "gpu_types": {"t4": 1}}
    runs = runs_of(whole(), ([make_gpu((seconds, 60, 4096), **T4)], where))
    history = history_from(runs, inventory, SETTINGS)
    hours = advice_outcome(history, history.advice[0], *EVER).given_back_gpu_hours
    assert hours == pytest.approx(verdict.freeable_gpu_hours, abs=0.01)


def test_fewer_gpus_give_hours_back():
    history = history_of(runs_of(several(1), several(1, held=1)))
    assert advice_outcome(history, history.advice[0], *EVER).given_back_gpu_hours == 3


@pytest.mark.parametrize("after", [sliced(300), sliced(mib=500), sliced(state="CANCELLED")])
def test_no_saving_is_claimed_for_other_or_unfinished_work(after):
    history = history_of(runs_of(whole(), after))
    assert history.advice[0].status == "followed"
    assert advice_outcome(history, history.advice[0], *EVER).given_back_gpu_hours is None


@pytest.mark.parametrize(
    ("after", "harm"),
    [
        (lacks_memory(), "out-of-memory"),
        (crash(sliced), "failed"),
        (sliced(4 * HOUR, state="TIMEOUT"), "timeout"),
        (sliced(3 * HOUR), "slow"),
    ],
)
def test_advice_that_hurt_is_withdrawn_for_good(after, harm):
    runs = runs_of(whole(), whole(), after, *[whole()] * 25)
    for verdict in verdict_of(runs[:3]), last_verdict(runs[:3]):
        assert (verdict.withdrawn.harm, options(verdict)) == (harm, [])
    back = option_values(way_back(verdict.withdrawn))
    assert back == {"--partition": "gpu", "--gres": "gpu:a100:1"}
    verdict = verdict_of(runs)
    assert (codes(verdict), verdict.withdrawn, verdict.freeable_gpu_hours) == (["low-use"], None, 0)
    assert "withdrawn" in text_of(verdict)
    assert [each.status for each in history_of(runs).advice] == ["withdrawn"]


@pytest.mark.parametrize(
    "specs",
    [
        [whole(), crash(sliced), sliced()],
        [whole(), sliced(), crash(sliced)],
        [whole(), crash(whole), whole(), crash(sliced)],
        [whole(), crash(sliced), crash(whole)],
        [whole(), sliced(60, state="NODE_FAIL")],
        [whole(), sliced(60, state="OUT_OF_MEMORY")],
        [whole(), sliced(600, state="TIMEOUT", time_limit_s=600)],
        [whole(), whole(3 * HOUR), whole(), sliced(3 * HOUR)],
        [whole(), *[sliced()] * 20, lacks_memory()],
    ],
)
def test_what_the_advice_did_not_cause_leaves_it_standing(specs):
    assert history_of(runs_of(*specs)).advice[0].status == "followed"


def test_a_user_who_made_it_work_is_not_sent_back():
    assert verdict_of(runs_of(whole(), lacks_memory(), sliced())).withdrawn is None


def test_a_voided_run_withdraws_nothing():
    runs = runs_of(whole(), whole(), crash(sliced))
    history = without(history_of(runs), {(102, runs[2].job.start)}, SETTINGS)
    assert (history.advice[0].status, len(history.runs)) == ("ignored", 2)


def test_savings_outlast_the_runs_and_a_replay_changes_nothing():
    runs = runs_of(whole(), *[sliced()] * (MAX_RUNS + 50))
    history = in_passes([runs[:100], runs[100:]])
    assert (len(history.runs), sum(day.runs for day in history.days.values())) == (MAX_RUNS, 51)
    outcome = advice_outcome(history, history.advice[0], *EVER)
    assert outcome.given_back_gpu_hours == pytest.approx((MAX_RUNS + 50) * 6 / 7)
    assert advance(history, runs, lambda brief: None, SITE, SETTINGS) == history


@pytest.mark.parametrize("in_array", [False, True])
def test_a_large_array_hides_neither_other_runs_nor_its_own_largest_task(in_array):
    tasks = [whole(job_id=f"7_{n}") for n in range(MAX_RUNS + 50)]
    runs = runs_of(whole(mib=70000, **({"job_id": "7_999"} if in_array else {})), *tasks)
    assert len(recent(history_of(runs), SETTINGS)) < 15
    assert options(verdict_of(runs)) == []


@pytest.mark.parametrize("seed", range(10))
def test_the_history_does_not_depend_on_how_runs_arrive(seed):
    chance = random.Random(seed)
    kinds = [whole(), whole(), whole(mib=20000), whole(300), crash(whole), sliced(), crash(sliced)]
    runs = runs_of(*chance.choices(kinds, k=12))
    history = history_of(runs)
    assert in_passes([[run] for run in runs]) == history
    assert in_passes([runs[:6], runs[3:], chance.sample(runs, 12)]) == history
    assert in_passes([[run] for run in chance.sample(runs, 12)]).runs == history.runs
