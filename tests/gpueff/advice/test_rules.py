"""What every rule needs beside its file, and findings as data."""

import json
import math
from pathlib import Path

import pytest

from gpueff.advice.request import Gres, RequestChange
from gpueff.advice.rules import CODES, RULE_FILES
from gpueff.reports.job.guidance import meaning
from gpueff.reports.job.sbatch import replaced_options, sbatch_options
from gpueff.reports.job.wording import has_wording, wording_of
from tests.gpueff.advice.sites import SLICE, SLICES, verdict_at
from tests.gpueff.advice.test_scenarios import SCENARIOS
from tests.rigs.builders import make_run

DOCS = (Path(__file__).parents[3] / "docs/findings.md").read_text()
OUTPUT_DOCS = (Path(__file__).parents[3] / "docs/output.md").read_text()


def lacks(code):
    parts = {"wording": has_wording(code) and meaning(code), "docs": f"\n| `{code}` |" in DOCS}
    return [name for name, part in parts.items() if not part]


@pytest.mark.parametrize("code", CODES)
def test_a_rule_has_wording_and_a_line_in_the_docs(code):
    assert lacks(code) == []


def test_a_rule_without_them_would_be_noticed():
    assert lacks("brand-new") == ["wording", "docs"]


def test_rules_are_named_as_their_files_and_apply_in_the_order_of_the_docs():
    assert [file.__name__.split(".")[-1].replace("_", "-") for file in RULE_FILES] == CODES
    assert len({file.RULE.order for file in RULE_FILES}) == len(CODES)
    assert sorted(CODES, key=lambda code: DOCS.find(f"\n| `{code}` |")) == CODES


@pytest.mark.parametrize("name", SCENARIOS)
def test_evidence_is_documented_numbers_and_every_threshold_has_words(name):
    conf, run, _ = SCENARIOS[name]
    verdict = verdict_at(conf, run)
    for finding in verdict.findings:
        for key, value in json.loads(json.dumps(finding.evidence)).items():
            assert type(value) in (int, float)
            assert math.isfinite(value)
            assert f"`{key}`" in OUTPUT_DOCS
    assert all(all(wording_of(each.code).comparison(each)) for each in verdict.thresholds)


def test_a_light_job_gets_its_evidence_and_its_change_as_values():
    (finding,) = verdict_at(SLICES, make_run()).findings
    assert finding.evidence == pytest.approx(
        {
            "working_gpus": 1,
            "util_pct": 10,
            "working_util_pct": 10,
            "mem_peak_mib": 4096,
            "slowdown": 1.7,
        },
        abs=0.01,
    )
    assert finding.change == RequestChange(
        partition="mig", gres=Gres(SLICE), time_s=12 * 3600, drops_gpu_constraint=True
    )


def test_every_part_of_a_change_becomes_an_option():
    change = RequestChange("p", 2, Gres(None, 4), 8, (), 1500.5, 90000, ["--exclusive"])
    assert " ".join(sbatch_options(change)) == (
        "--partition=p --nodes=2 --gres=gpu:4 --cpus-per-task=8 --constraint= --mem=1501M "
        "--time=1-01:00:00"
    )
    assert " ".join(replaced_options(change)) == (
        "--ntasks --nodelist --gres --gpus --gpus-per-* --cpus-per-gpu --mem-per-* --exclusive"
    )
