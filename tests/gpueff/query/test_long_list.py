"""A list's work on a workload's history has a limit, however many runs it shows."""

from gpueff.model.workload import script_workload
from gpueff.query import judged
from gpueff.settings.load import settings_from
from tests.rigs.builders import START, make_gpu, make_run


def test_a_list_judges_all_runs_but_adds_only_the_latest_to_the_history(tmp_path, monkeypatch):
    monkeypatch.setattr(judged, "MAX_UNCOLLECTED", 3)
    settings = settings_from({"paths": {"shared_dir": str(tmp_path)}})
    idle, workload = make_gpu((3600, 0, 0)), script_workload("lab", 2001, "/a.sh")
    jobs = [
        [make_run(idle, job_id_raw=n, start=START + 4000 * n, workload=workload)]
        for n in (5, 4, 3, 2, 1)
    ]
    members = [group.members[0] for group in judged.judge_jobs(jobs, settings, is_list=True)]
    assert [member.verdict.main_code for member in members] == ["unused"] * 5
    assert [run.job_id_raw for run in members[0].history.runs] == [3, 4, 5]
