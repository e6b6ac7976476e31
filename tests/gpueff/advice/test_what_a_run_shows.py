"""No change of request from a run that does not show what it needs, and none that misleads."""

import io
import json
import shlex
from dataclasses import replace

import pytest

from gpueff.advice.judge import judge_together, smallest_slice
from gpueff.model.comment import read_text_comment, text_comment
from gpueff.model.run import Run
from gpueff.query.judged import Group, Judged
from gpueff.reports.job.data import write_json
from gpueff.reports.job.guidance import advice_lines, condition_text, quoted, worded
from gpueff.settings.load import settings_from
from tests.gpueff.advice import sites
from tests.gpueff.advice.sites import SLICES, codes, options, site, verdict_at
from tests.rigs.builders import make_gpu, make_run

HOUR = 3600
DEFAULTS = settings_from({})
LIGHT, BUSY, IDLE = (make_gpu((HOUR, pct, 4096 if pct else 0)) for pct in (10, 95, 0))


def on_nodes(*gpus_by_node, **job):
    nodes = [f"n{number + 1}" for number in range(len(gpus_by_node))]
    job = {"cpus": 8, "cpu_time_s": 1.0, **job}
    whole = make_run(*(gpu for gpus in gpus_by_node for gpu in gpus), nodes=nodes, **job)
    parts = [make_run(*gpus, nodes=[node]) for node, gpus in zip(nodes, gpus_by_node, strict=True)]
    return Run(whole.job, [part.records[0] for part in parts])


def from_comment(run):
    return read_text_comment(replace(run.job), text_comment(run))


def said(verdict):
    return " ".join(finding.text for finding in worded(verdict))


RUNS = {
    "smaller GPU": make_run(LIGHT),
    "no GPU": make_run(IDLE),
    "fewer GPUs": make_run(BUSY, IDLE),
    "fewer nodes": on_nodes([BUSY], [IDLE]),
    "more CPUs": make_run(LIGHT, cpus=1),
}
ENDINGS = [
    *(
        {"state": state}
        for state in ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED")
    ),
    {"state": "CANCELLED", "time_limit_s": 24 * HOUR},
    {"step_failed": True},
    {"state": None, "exit_status": 256},
    {"state": None, "exit_status": 0, "error_in_output": True},
]


def ended(run, **job):
    return Run(replace(run.job, **job), run.records)


@pytest.mark.parametrize("ending", ENDINGS, ids=str)
@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_was_cut_short_changes_no_request(name, ending):
    whole = verdict_at(SLICES, RUNS[name])
    assert options(whole) or "without one" in said(whole)
    run = ended(RUNS[name], **ending)
    array = judge_together([RUNS[name], run], site(SLICES), DEFAULTS)
    for verdict in (verdict_at(SLICES, run), verdict_at(SLICES, from_comment(run)), array):
        assert (options(verdict), verdict.condition) == ([], None)
        assert "may not show what it needs" in said(verdict)
        assert not any(words in said(verdict) for words in ("without one", "Request", "fits"))
    assert smallest_slice(run, DEFAULTS) is None


def test_a_session_that_was_deleted_in_its_form_is_judged():
    run = make_run(LIGHT, state="CANCELLED", time_limit_s=24 * HOUR, name="sys/dashboard/sys/lab")
    assert codes(verdict_at(SLICES, run)) == ["too-large"]


@pytest.mark.parametrize("name", RUNS)
def test_where_success_is_unknown_the_condition_comes_first(name):
    def first_line(**job):
        return advice_lines(verdict_at(SLICES, ended(RUNS[name], **job)))[0]

    assert first_line(state=None).startswith("If the run did all its work")
    assert first_line(state="RUNNING", end=None).startswith("If the rest of the run")
    assert first_line(state=None, exit_status=0) == first_line()


def test_a_doubtful_peak_moves_no_job():
    run = make_run(replace(LIGHT, mem_method="processes"))
    for verdict in (verdict_at(SLICES, run), verdict_at(SLICES, from_comment(run))):
        assert codes(verdict) == ["low-use"]
        assert "batches" not in said(verdict)


@pytest.mark.parametrize("gres", ["h100", "nvidia_h100"])
def test_a_job_never_fits_the_card_that_it_ran_on(gres):
    conf = (
        f"NodeName=n1 Gres=gpu:h100:4\nNodeName=n2 Gres=gpu:{gres}:4\nPartitionName=gpu Nodes=ALL"
    )
    run = make_run(make_gpu((HOUR, 10, 4096), **sites.H100), gpu_types={"h100": 1})
    assert codes(verdict_at(conf, run)) == ["low-use"]


def test_an_idle_node_is_named():
    run = on_nodes([BUSY] * 4, [IDLE] * 4)
    verdict = verdict_at(SLICES, run)
    assert "None worked on n2. Request 1 node, or start the work with srun" in said(verdict)
    assert options(verdict) == ["--nodes=1", "--gres=gpu:a100:4", "--mem=16G"]
    vague = verdict_at(SLICES, from_comment(run))
    assert (options(vague), "fewer nodes" in said(vague)) == ([], True)


def test_a_session_that_ends_by_scancel_keeps_its_advice_under_a_condition():
    job = {"state": "CANCELLED", "time_limit_s": 24 * HOUR, "batch": False}
    verdict = verdict_at(SLICES, make_run(LIGHT, **job))
    assert codes(verdict) == ["too-large"]
    assert condition_text(verdict) == "If the session had done its work when it was cancelled:"
    assert options(verdict_at(SLICES, make_run(LIGHT, step_failed=True, **job))) == []


def test_fewer_gpus_on_fewer_nodes_need_exclusive_dropped():
    def advice(**job):
        return said(verdict_at(SLICES, on_nodes([BUSY, *[IDLE] * 3], [IDLE] * 4, **job)))

    assert "--exclusive" in advice(gpus_requested=2, cpus=64, cpus_requested=2)
    assert "--exclusive" not in advice()


def test_a_node_is_kept_for_its_cpus_or_the_partitions_minimum():
    two = SLICES.replace("Default=YES", "Default=YES MinNodes=2")
    for conf, job in ((SLICES, {"cpu_time_s": 6.0 * HOUR}), (two, {})):
        verdict = verdict_at(conf, on_nodes([BUSY], [IDLE], **job))
        assert (options(verdict), "srun" in said(verdict)) == ([], True)


def test_gpus_are_counted_per_node():
    even = verdict_at(SLICES, on_nodes([BUSY, IDLE], [BUSY, IDLE]))
    assert "Request 1 GPU per node" in said(even)
    assert options(verdict_at(SLICES, on_nodes([BUSY, BUSY], [BUSY, IDLE]))) == []
    assert codes(verdict_at(SLICES, on_nodes([LIGHT], [IDLE]))) == ["some-unused", "low-use"]


def test_json_has_plain_arguments_and_the_report_quotes_them():
    run = make_run(gpu_types={}, constraints="a100&ib", time_limit_s=24 * HOUR)
    verdict, stream = verdict_at(sites.UNTYPED, run), io.StringIO()
    write_json([Group([Judged(run, verdict)])], DEFAULTS, stream)
    (finding,) = json.loads(stream.getvalue())["runs"][0]["findings"]
    assert finding["sbatch"][1] == "--constraint=a100_40g&ib"
    assert advice_lines(verdict)[-1] == '#SBATCH --constraint="a100_40g&ib"'


@pytest.mark.parametrize("value", ["", "a&b", "a b", 'a"b', "a\\b", "a#b", "t4"])
def test_a_quoted_option_is_one_word(value):
    assert shlex.split(quoted(f"--constraint={value}")) == [f"--constraint={value}"]


def a100_slice(*phases):
    """A phase is seconds and memory: such a slice has no utilization."""
    device = {"name": "NVIDIA A100 80GB PCIe MIG 1g.10gb", "slice_profile": "1g.10gb"}
    readings = [(seconds, None, mem_mib) for seconds, mem_mib in phases]
    gpu = make_gpu(*readings, mem_total_mib=9728, card_share=1 / 7, **device)
    return replace(gpu, attached_s=sum(seconds for seconds, mem_mib in phases if mem_mib))


@pytest.mark.parametrize(
    ("slices", "code", "idle_hours"),
    [
        ([[(7 * HOUR, 0)]], "unused", 7),
        ([[(HOUR, 4096), (7 * HOUR, 0)]], "idle-tail", 7),
        ([[(7 * HOUR, 0), (HOUR, 4096)]], "idle-start", 7),
        ([[(7 * HOUR, 4096)], [(7 * HOUR, 0)]], "some-unused", 7),
        ([[(7 * HOUR, 4096)]], "too-little-data", 0),
    ],
)
def test_a_slice_without_utilization_is_idle_while_it_has_no_process(slices, code, idle_hours):
    run = make_run(*(a100_slice(*phases) for phases in slices), gpu_types={})
    verdict = verdict_at(SLICES, run)
    assert codes(verdict) == [code]
    assert verdict.wasted_gpu_hours == pytest.approx(idle_hours / 7, rel=0.02)
