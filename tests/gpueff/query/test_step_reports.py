import json

import pytest

from gpueff.model.step import Step
from gpueff.reports.job.steps import step_lines
from tests.reports.job.conftest import LoginHost
from tests.rigs.builders import START, make_gpu, make_run

STEPS = [
    Step("0", "unpack", "COMPLETED", START, 3000),
    Step("1", "train", "COMPLETED", START + 3000, 3000),
    Step("2", "upload\x1b[2J", "COMPLETED", START + 6000, 3000),
]


@pytest.fixture
def host(tmp_path):
    return LoginHost(tmp_path)


def three_steps(**job):
    gpu = make_gpu((3000, 0, 0), (3000, 90, 70000), (3000, 0, 0))
    return make_run(gpu, **{"steps": STEPS, "step_count": 3, **job})


def test_each_idle_end_names_its_step(host):
    host.add(three_steps())
    report = " ".join(host.gpueff("41").stdout.split())
    assert report.index("during step 41.0 (unpack)") < report.index("during step 41.2 (upload")
    assert "\x1b" not in report


def test_a_step_of_an_array_task(host):
    host.add(three_steps(job_id="40_4"), three_steps(job_id="40_5", job_id_raw=42))
    (run,) = json.loads(host.gpueff("40_4.1", "--json").stdout)["runs"]
    assert (run["job_id"], run["name"], run["elapsed_s"]) == ("40_4.1", "train", 3000)
    assert (run["util_pct"], run["mem_peak_mib"], run["findings"]) == (90, 70000, [])
    assert "name one task" in host.gpueff("40.1").stderr


@pytest.mark.parametrize("form", ["--json", "--csv", "41"])
def test_the_batch_step_is_all_of_a_job_without_srun(host, form):
    host.add(three_steps(steps=[], step_count=0))
    done = host.gpueff("41.batch", form)
    assert "41.batch" in done.stdout
    assert "30.0" in done.stdout


def test_a_run_stored_without_steps_gets_them_from_sacct(host):
    run = three_steps(steps=[], step_count=None)
    run.records[0].gpus[0].usage.stall_count = None
    host.add(run)
    path = host.root / "sacct-rows"
    step = {"JobIDRaw": "41.0", "JobName": "train", "Start": START + 3000, "ElapsedRaw": 3000}
    path.write_text(json.dumps([*json.loads(path.read_text()), step]))
    (found,) = json.loads(host.gpueff("41", "--json").stdout)["runs"]
    assert [(step["name"], step["util_pct"]) for step in found["steps"]] == [("train", 90)]


def test_a_report_lists_few_of_many_steps():
    steps = [Step(str(at), "task", "COMPLETED", START + 90 * at, at) for at in range(90)]
    lines = step_lines(three_steps(steps=steps, step_count=100_000))
    assert [line.split()[0] for line in lines[1:-1]] == [f"41.{at}" for at in range(80, 90)]
    assert "100,000 steps" in lines[-1]
