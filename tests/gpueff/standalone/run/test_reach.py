"""`gpueff run` never shows one machine's GPUs as all of a command's."""

import csv
import io
import json

import pytest

from gpueff.inventory.model import Inventory
from gpueff.reports.formats.output import Output
from gpueff.reports.formats.runs import show
from gpueff.settings.load import settings_from
from gpueff.standalone.run.outcome import Gathered, command_run
from tests.rigs.builders import make_gpu, make_run

BATCH = {
    "SLURM_JOB_ID": "7",
    "SLURMD_NODENAME": "n1",
    "SLURM_JOB_NUM_NODES": "2",
    "SLURM_JOB_NODELIST": "n[1-2]",
    "SLURM_GPUS_ON_NODE": "1",
}
TASK = {**BATCH, "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}


def shown(command, environ, attached=True, **options):
    """The report of an hour at 95% on this machine's one GPU."""
    (record,) = make_run(make_gpu((3600, 95, 40000))).records
    record.gpus[0].own_attached_s, record.gpus[0].sm_pct = 3600 * attached, 95
    forms = {**dict.fromkeys(("json", "csv", "explain", "html", "plot")), **options}
    run, stream = command_run(command.split(), Gathered([record], 0), environ), io.StringIO()
    show([run], Inventory(), settings_from({}), Output(**forms), stream)
    return stream.getvalue()


def entry(*args, **options):
    return json.loads(shown(*args, **options, json=True))["runs"][0]


@pytest.mark.parametrize(
    ("command", "environ", "gpu_count"),
    [
        ("srun python train.py", BATCH, 2),
        ("./launch.sh", BATCH, 2),
        ("srun train", {**BATCH, "SLURM_GPUS": "a100:5"}, 5),
        ("srun train", {**BATCH, "SLURM_GPUS_PER_TASK": "1", "SLURM_NTASKS": "3"}, 3),
        ("/usr/bin/srun --overlap train", TASK, 2),
        ("./launch.sh", {**TASK, "SLURM_PTY_PORT": "1"}, 2),
    ],
)
def test_one_node_of_a_job_gives_no_totals(command, environ, gpu_count):
    run = entry(command, environ)
    totals = ("util_pct", "mem_peak_mib", "energy_wh", "wasted_gpu_hours", "timeline_util_pct")
    assert [run[key] for key in totals] == [None] * len(totals)
    assert (run["gpu_count"], run["missing_nodes"]) == (gpu_count, ["n2"])
    assert [(gpu["node"], gpu["util_pct"]) for gpu in run["gpus"]] == [("n1", 95)]
    assert [finding["code"] for finding in run["findings"]] == ["too-little-data"]


def test_text_csv_and_pictures_say_so_too(tmp_path):
    text = " ".join(shown("srun train", BATCH, html=tmp_path / "a.html").split())
    assert "not measured: of its 2 nodes, only n1 (95% busy) was recorded" in text
    assert text.count("95") == 1
    (row,) = csv.DictReader(io.StringIO(shown("srun train", BATCH, csv=True)))
    assert (row["util_pct"], row["wasted_gpu_hours"]) == ("", "")
    page = (tmp_path / "a.html").read_text()
    assert (
        "% of the time" in page.split('-chart">')[1].partition("</h2>")[0],
        "n2" in page,
        'class="series"' in page,
    ) == (0, 1, 1)


@pytest.mark.parametrize(
    ("command", "environ", "attached", "reason"),
    [
        ("srun -N2 train", {}, False, "runs on Slurm's nodes"),
        ("./launch.sh", {"SLURM_JOB_NODELIST": "n2"}, False, "runs on Slurm's nodes"),
        ("srun a : b", {**BATCH, "SLURM_HET_SIZE": "2"}, True, "only n1 (95% busy)"),
        ("mpirun -H n1,n2 train", {}, True, "only n1 (95% busy)"),
    ],
)
def test_work_on_machines_that_cannot_be_counted(command, environ, attached, reason):
    run = entry(command, environ, attached)
    assert (run["util_pct"], run["gpus"]) == (None, [])
    assert reason in run["not_measured"]


@pytest.mark.parametrize(
    ("command", "environ"),
    [
        ("python train.py", TASK),
        ("srun train", {**BATCH, "SLURM_JOB_NUM_NODES": "1"}),
        ("mpirun -np 4 train", {}),
    ],
)
def test_a_command_on_one_machine_is_whole(command, environ):
    assert entry(command, environ)["util_pct"] == 95


@pytest.mark.parametrize(
    ("status", "past_limit_s", "state"),
    [(-15, 12, "TIMEOUT"), (-15, -600, "CANCELLED"), (1, 12, "FAILED"), (0, 12, "COMPLETED")],
)
def test_a_time_limit_is_told_from_scancel(status, past_limit_s, state):
    (record,) = make_run().records
    environ = {"SLURM_JOB_END_TIME": str(int(record.end) - past_limit_s)}
    assert command_run(["train"], Gathered([record], status), environ).job.state == state
