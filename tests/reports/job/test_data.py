import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.base.spreadsheet import write_csv
from gpueff.model.source import Source
from gpueff.reports.job.data import CSV_COLUMNS, write_json, write_runs_csv
from tests.reports.job import samples
from tests.reports.job.samples import SLICE_OPTION, group_of, settings_with, task
from tests.rigs.builders import START, make_run


def as_json(*runs):
    write_json([group_of(*runs)], settings_with(), stream := io.StringIO())
    return json.loads(stream.getvalue())


def as_csv(*runs):
    write_runs_csv([group_of(*runs)], settings_with(), stream := io.StringIO())
    return list(csv.DictReader(io.StringIO(stream.getvalue())))


def test_json_follows_the_schema():
    content = as_json(make_run(job_id="41_3", job_id_raw=44))
    (run,) = content["runs"]
    assert content["schema"] == 1
    expected = {"cluster": "lab", "job_id": "41_3", "job_id_raw": 44, "user": "alice"}
    expected |= {"state": "COMPLETED", "start": START, "end": START + 21600}
    expected |= {"util_pct": 10.0, "coverage_pct": 100.0, "energy_wh": 540.0}
    assert {key: run[key] for key in expected} == expected
    gpu = {"node": "n1", "uuid": "GPU-0", "name": "NVIDIA A100-SXM4-80GB", "util_pct": 10.0}
    gpu |= {"mem_peak_mib": 4096, "mem_total_mib": 81920}
    assert [{key: each[key] for key in gpu} for each in run["gpus"]] == [gpu]
    assert run["findings"][0]["code"] == "too-large"
    assert SLICE_OPTION in run["findings"][0]["sbatch"]
    assert run["wasted_gpu_hours"] == pytest.approx(5.4)


@pytest.mark.parametrize(
    ("run", "status"),
    [
        (samples.unrecorded(end=None, state="RUNNING"), "no-figures-yet"),
        (samples.unrecorded(gpu_count=None, gpus_requested=None), "no-gpus"),
        (samples.queued(), "pending"),
        (samples.queued(state="CANCELLED", end=START), "never-ran"),
    ],
)
def test_a_run_without_figures_is_one_entry_of_nulls(run, status):
    (entry,) = as_json(run)["runs"]
    assert entry["status"] == status
    for key in ("util_pct", "coverage_pct", "energy_wh", "mem_peak_mib", "wasted_gpu_hours"):
        assert entry[key] is None
    assert entry["gpus"] == entry["findings"] == []


def test_a_log_without_dates_has_no_ids_and_no_times():
    (entry,) = as_json(replace(make_run(job_id_raw=0, start=0), source=Source.LOG))["runs"]
    assert {entry[key] for key in ("cluster", "job_id", "job_id_raw", "start", "end")} == {None}
    assert entry["elapsed_s"] == 21600


def test_an_array_has_an_entry_for_each_task_and_its_waste_once():
    content = as_json(*(task(number, (360, 0, 0)) for number in range(150)))
    assert [run["job_id"] for run in content["runs"]] == [f"200_{n}" for n in range(150)]
    assert {run["findings"][0]["code"] for run in content["runs"]} == {"unused"}
    assert {run["wasted_gpu_hours"] for run in content["runs"]} == {None}
    (array,) = content["arrays"]
    assert (array["job_id"], array["tasks"], array["wasted_gpu_hours"]) == ("200", 150, 15)


def test_csv_has_a_row_for_each_run_with_empty_cells_for_unknowns():
    measured, unknown = as_csv(make_run(name="=cmd|' /C calc'!A0"), make_run(samples.a100_slice()))
    assert measured["name"] == "'=cmd|' /C calc'!A0"
    assert (measured["util_pct"], measured["findings"]) == ("10.0", "too-large")
    assert measured["sbatch"].startswith("sbatch --")
    assert (unknown["util_pct"], unknown["mem_peak_mib"]) == ("", "3000")


@given(st.text(st.sampled_from('=+-@ \t\r\n,;"a1＝'), max_size=12))
def test_no_text_becomes_a_formula_or_another_row(text):
    write_csv(stream := io.StringIO(), ["name", "n"], [{"name": text, "n": -1}])
    assert list(csv.reader(io.StringIO(stream.getvalue())))[1][1] == "-1"
    for delimiter in ",;":
        _, row = csv.reader(io.StringIO(stream.getvalue()), delimiter=delimiter)
        cells = row[:1] if delimiter == "," else row
        assert not any(cell.lstrip().startswith(tuple("=+-@＝")) for cell in cells)


def test_every_key_and_column_is_documented():
    manual = (Path(__file__).parents[3] / "docs/output.md").read_text(encoding="utf-8")
    content = as_json(task(0, (3600, 10, 99)), task(1, (3600, 10, 99)))
    run = content["runs"][0]
    keys = {*run, *run["gpus"][0], *run["findings"][0], *content["arrays"][0], *CSV_COLUMNS}
    assert {key for key in keys if f"`{key}`" not in manual} == set()
