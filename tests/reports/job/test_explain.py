import re

import pytest

from gpueff.reports.job.explain import explained_report
from gpueff.reports.job.wording import wording_of
from tests.reports.job import samples
from tests.reports.job.samples import group_of, settings_with, task, words
from tests.rigs.builders import make_gpu, make_run


def explained(*runs, mail=None):
    return explained_report(group_of(*runs), settings_with(), lambda _: mail)


def result_of(code, text):
    return re.search(rf" {code}: .*?Result: (.*?)\.", text)[1]


def test_it_gives_identity_method_gaps_and_missing_nodes():
    gpu = make_gpu((1200, 50, 100), (600, None, None), (1800, 0, 100))
    run = make_run(gpu, nodes=["n1", "n2"], gpu_count=2)
    run.records[0].identified_by = "by the UUID that Slurm gave"
    text = words(explained(run))
    for fact in (
        "GPUs identified: by the UUID that Slurm gave.",
        "NVIDIA A100-SXM4-80GB, GPU-0",
        "Method: every sample that the driver took",
        "Readings cover 41.7% of the 02:00:00 of GPU time.",
        "gaps in coverage: 00:20:00 to 00:30:00.",
        "idle stretches: 00:30:00 to 01:00:00.",
        "which sent no record: n2.",
        "Mail: none on record.",
    ):
        assert fact in text


def test_each_threshold_stands_beside_the_figure():
    thresholds = group_of(make_run()).members[0].verdict.thresholds
    text = words(explained(make_run()))
    assert thresholds
    for each in thresholds:
        what, figure, limit = wording_of(each.code).comparison(each)
        assert f"{what}: {figure} (fine: {limit})" in text
    assert result_of("too-large", text) == "found"
    assert result_of("unused", text) == "not found"


def test_it_reads_forwards():
    text = explained(make_run())
    parts = (
        "How this was measured",
        "The checks",
        "too-little-data:",
        "too-large:",
        "Smaller GPUs",
    )
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_every_candidate_has_its_estimate():
    estimates = group_of(make_run()).members[0].verdict.estimates
    lines = words(explained(make_run())).partition("Smaller GPUs")[2]
    assert estimates
    assert re.findall(r"([\d.]+) times as long", lines) == [f"{e.slowdown:.1f}" for e in estimates]
    assert lines.count("It fits") == sum(each.fits for each in estimates)


def test_the_mail_is_shown_as_text():
    text = explained(make_run(), mail="Subject: Waste\n\nHello\x1b[2J")
    assert text.endswith("Subject: Waste\n\nHello\\x1b[2J")


def test_an_array_is_explained_as_a_whole():
    text = explained(*(task(number, (600, 0, 0)) for number in range(500)), mail="Subject: Idle")
    assert result_of("unused", words(text)) == "found"
    assert "Subject: Idle" in text
    assert len(text.splitlines()) < 60


def test_a_log_without_dates_is_given_none():
    assert "Recorded for 06:00:00" in explained(make_run(job_id_raw=0, start=0))


def test_a_comment_claims_no_detail_that_it_lacks():
    text = explained(samples.from_comment(make_run()))
    assert "The record is partial" in text
    assert "gaps" not in text


@pytest.mark.parametrize("runs", samples.every_kind())
def test_every_kind_of_job_can_be_explained(runs):
    lines = explained(*runs).splitlines()
    assert all(line.isprintable() and len(line) <= 80 for line in lines)
    assert "None" not in "".join(lines)
