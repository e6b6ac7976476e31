import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.base.errors import GpueffError, UsageError
from gpueff.collector.merge import Merger
from gpueff.model.job import Job
from gpueff.query.lookup import current_runs, find_runs, parse_job_id
from gpueff.settings.load import settings_from
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import open_database
from tests.rigs.builders import make_run


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *((same, same) for same in ("123", "123_4", "123+1")),
        (" 0123 ", "123"),
        ("123_4.batch", "123_4"),
        ("123_*", "123"),  # As the list of recent jobs writes an array.
        ("slurm-123.out", "123"),
        ("logs/run2/slurm-123_4.out", "123_4"),
        ("train_123.err", "123"),
        ("123.out", "123"),
    ],
)
def test_ways_to_name_a_job(text, meant):
    assert str(parse_job_id(text)) == meant


@pytest.mark.parametrize("text", ["", "0", "12x", "1_", "-1", "1,2", "９", "9" * 10, "9" * 5000])
def test_what_is_no_job_id(text):
    with pytest.raises(UsageError, match="nor a job id"):
        parse_job_id(text)


@given(st.text("0123456789_+.-outslr/", max_size=14))
def test_an_accepted_id_is_safe_to_hand_to_sacct(text):
    try:
        job_id = parse_job_id(text)
    except UsageError:
        return
    assert parse_job_id(str(job_id)) == job_id


def job(job_id, raw_id, submit=1000, uid=1, state="COMPLETED"):
    return Job(
        "lab", job_id, raw_id, uid=uid, state=state, submit=submit, start=submit, end=submit + 9
    )


def chosen(text, *jobs):
    return [jobs.index(each) for each in current_runs(parse_job_id(text), jobs)]


def test_arrays_and_their_tasks():
    tasks = job("200_3", 207), job("200_4", 208), job("200_[5-9:2,20%2]", 200)
    assert chosen("200", *tasks) == [0, 1, 2]
    assert chosen("200_3", *tasks) == chosen("207", *tasks) == [0]
    assert chosen("200_7", *tasks) == chosen("200_20", *tasks) == [2]
    assert chosen("200_6", *tasks) == []


def test_requeued_runs_stay_and_older_jobs_with_the_id_go():
    ancient = [
        job("500", 500, 1, uid=2),
        job("500", 500, 50),
        job("500_1", 501, 2),
        job("499_1", 500, 3),
    ]
    runs = [job("500", 500, 10**7, state="NODE_FAIL"), job("500", 500, 10**7 + 20)]
    assert chosen("500", *ancient, *runs) == [4, 5]


@pytest.mark.parametrize("source", ["archive", "database"])
def test_stored_runs_answer_when_slurm_cannot(tmp_path, source):
    sacct = tmp_path / "sacct"
    sacct.write_text("#!/bin/sh\necho 'sacct: error: Connection refused' >&2; exit 1")
    sacct.chmod(0o755)
    (tmp_path / "shared/archive").mkdir(parents=True)
    settings = settings_from({"slurm": {"bin_dir": str(tmp_path)}}, str(tmp_path))
    tasks = [make_run(job_id=f"41_{task}", job_id_raw=50 + task) for task in (2, 10)]
    with open_database(settings.paths.database, write=True) as db:
        Merger(settings, db, SharedDirectory(settings), 0).store([*tasks, make_run(job_id_raw=410)])
    (tmp_path / ("gpueff.db" if source == "archive" else "shared")).rename(tmp_path / "gone")
    assert find_runs(settings, parse_job_id("41")) == tasks
    assert find_runs(settings, parse_job_id("41_10"), "lab") == tasks[1:]
    with pytest.raises(GpueffError, match="Connection refused"):
        find_runs(settings, parse_job_id("42"))
