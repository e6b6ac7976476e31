"""Which runs died for lack of GPU memory, and which GPU they are sent to."""

from dataclasses import replace

import pytest

from gpueff.advice.judge import judge_together
from gpueff.model.comment import read_text_comment, text_comment
from gpueff.reports.job.guidance import worded
from gpueff.settings.load import settings_from
from tests.gpueff.advice.sites import T4, TYPED, codes, options, site, verdict_at
from tests.rigs.builders import make_gpu, make_run

ON_T4 = {"nodes": ["t1"], "gpu_types": {"tesla_t4": 1}}
CLIMBS = [(1800, 90, 9000), (60, 90, 15000)]


def on_t4(*phases, said=False, **job):
    run = make_run(make_gpu(*phases or CLIMBS, **T4), **ON_T4 | job)
    run.records[0].out_of_memory = said
    return run


@pytest.mark.parametrize(
    "run",
    [
        on_t4(state="FAILED"),
        on_t4(step_failed=True),
        on_t4(state=None, exit_status=256),
        on_t4((1800, 90, 15300), state="FAILED"),
        on_t4((1800, 90, 14700), state="FAILED"),
        on_t4((4, 10, 500), said=True),
        on_t4((1800, None, 500), said=True),
        on_t4((1800, 10, 11500), said=True, state="FAILED"),
    ],
)
def test_it_is_sent_to_the_next_larger_gpu(run):
    verdict = verdict_at(TYPED, run)
    assert codes(verdict)[0] == "out-of-memory"
    assert not {"too-little-data", "low-use", "preallocated"} & set(codes(verdict))
    assert options(verdict) == ["--gres=gpu:a100:1"]  # The V100 is older.
    assert verdict.cut_short


@pytest.mark.parametrize(
    "run",
    [
        *(on_t4(state=each) for each in ("COMPLETED", "TIMEOUT", "CANCELLED", "OUT_OF_MEMORY")),
        on_t4(state="FAILED", ram_used_mib=32700),
        on_t4((60, 90, 15000), (1800, 90, 9000), state="FAILED"),
        *(on_t4((1800, 90, mib), state="FAILED") for mib in (11600, 13900)),
    ],
)
def test_other_endings_and_a_frameworks_reservation_prove_nothing(run):
    assert "out-of-memory" not in codes(verdict_at(TYPED, run))


@pytest.mark.parametrize("rule", ["AllowAccounts=chemistry", "MaxTime=5", "MaxCPUsPerNode=2"])
def test_a_gpu_that_it_cannot_have_is_not_advised(rule):
    conf = (
        "NodeName=t1 Gres=gpu:tesla_t4:4\nNodeName=n1 Gres=gpu:a100:4\n"
        "PartitionName=gpu Nodes=t1 Default=YES\nPartitionName=big Nodes=n1 "
    )
    run = on_t4(said=True)
    assert options(verdict_at(conf, run)) == ["--partition=big", "--gres=gpu:a100:1"]
    verdict = verdict_at(conf + rule, run)
    assert (verdict.findings[0].action, options(verdict)) == ("need-less", [])


def test_on_the_largest_gpu_it_is_told_how_to_need_less():
    verdict = verdict_at(TYPED, make_run(make_gpu((900, 9, 400), (9, 9, 81000)), state="FAILED"))
    assert options(verdict) == []
    assert "smaller batches" in worded(verdict)[0].text


def test_the_comment_keeps_what_the_output_said():
    run = on_t4(said=True)
    from_comment = read_text_comment(replace(run.job), text_comment(run))
    assert codes(verdict_at(TYPED, from_comment))[0] == "out-of-memory"


def test_an_array_counts_its_failed_tasks():
    runs = [on_t4((900, 10, 900), said=number < 2) for number in range(5)]
    verdict = judge_together(runs, site(TYPED), settings_from({}))
    assert verdict.findings[0].evidence["failed_tasks"] == 2
    assert options(verdict) == ["--gres=gpu:a100:1"]


def test_an_older_gpu_will_do_if_it_runs_the_same_code():
    gpu = make_gpu((60, 90, 45000), name="NVIDIA L40S", mem_total_mib=46068)
    run = make_run(gpu, nodes=["l1"], gpu_types={"l40s": 1})
    run.records[0].out_of_memory = True
    conf = TYPED.replace("gpu:a100:4", "gpu:a100:4 Features=80gb")
    assert "--gres=gpu:a100:1" in options(verdict_at(conf, run))


def test_a_leak_that_filled_the_memory_is_named_too():
    run = on_t4(*[(100, 90, 5000 + 500 * n) for n in range(21)], state="FAILED")
    verdict = verdict_at(TYPED, run)
    assert codes(verdict) == ["out-of-memory", "memory-growing"]
    assert "only delay" in worded(verdict)[1].text
