import os
import sys
import time
from dataclasses import replace

import pytest

from gpueff.collector.commenter import needs_writing
from gpueff.collector.merge import Merger
from gpueff.collector.pruning import prune
from gpueff.collector.unrecorded import store_unrecorded
from gpueff.model.codec import encode
from gpueff.settings.load import settings_from
from gpueff.slurm.sacct import Row
from gpueff.spool.inbox import Inbox
from gpueff.spool.names import archive_path, inbox_name, retired_name
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import note_first_pass, open_database
from gpueff.store.runs import load_run
from tests.rigs.bad_disk import unreadable
from tests.rigs.builders import START, make_gpu, make_run
from tests.rigs.lab.install import write_program

DAY_S = 86400


@pytest.fixture
def settings(tmp_path):
    for name in ("inbox", "live", "archive", "rejected"):
        (tmp_path / "shared" / name).mkdir(parents=True)
    return settings_from({}, str(tmp_path))


@pytest.fixture
def shared(settings):
    return SharedDirectory(settings)


@pytest.fixture
def db(settings):
    with open_database(settings.paths.database, write=True) as db:
        yield db


def arrive(shared, record, folder="inbox", age_s=0):
    path = f"{folder}/{inbox_name(record)}"
    shared.publish(path, encode(record))
    os.utime(shared.path(path), (time.time() - age_s,) * 2)


def one_pass(settings, db, shared, *jobs):
    inbox = Inbox(shared)
    for batch in inbox.batches():
        Merger(settings, db, shared, time.time()).match(inbox, batch, [Row(job) for job in jobs])


def test_a_record_that_arrives_again_changes_nothing(settings, db, shared):
    run = make_run()
    for _ in range(2):
        arrive(shared, run.records[0])
        one_pass(settings, db, shared, run.job)
    assert load_run(db, run.job) == shared.archived_run(run.job) == run
    assert db.execute("SELECT count(*) FROM run_gpus").fetchone()[0] == 1
    assert shared.names("inbox") == []


@pytest.mark.parametrize("age_days", [1, 4, 200])
def test_a_record_waits_for_as_long_as_accounting_is_behind(settings, db, shared, age_days):
    now = int(time.time())
    before, run = (
        make_run(job_id_raw=job_id_raw, start=now - age_days * DAY_S - 21600)
        for job_id_raw in (1, 2)
    )
    Merger(settings, db, shared, now).store([before])
    arrive(shared, run.records[0], age_s=age_days * DAY_S)
    prune(settings, db, shared, now)
    one_pass(settings, db, shared)
    assert (len(shared.names("inbox")), shared.names("rejected")) == (1, [])
    one_pass(settings, db, shared, run.job)
    assert load_run(db, run.job) == run


@pytest.mark.parametrize(("age_days", "waiting"), [(1, 1), (4, 0), (100, 0)])
def test_a_record_is_set_aside_once_accounting_is_days_past_it(
    settings, db, shared, age_days, waiting
):
    now = int(time.time())
    Merger(settings, db, shared, now).store([make_run(job_id_raw=1, start=now - 21600)])
    arrive(shared, make_run().records[0], age_s=age_days * DAY_S)
    one_pass(settings, db, shared)
    prune(settings, db, shared, now)
    assert (len(shared.names("inbox")), len(shared.names("rejected"))) == (waiting, 1 - waiting)


def test_a_silent_nodes_record_outlasts_a_read_error_and_a_newer_format(settings, db, shared):
    record = make_run().records[0]
    arrive(shared, record, "live", age_s=DAY_S)
    for name, content in (("newer.json", b'{"format": 99}'), ("junk.json", b"junk")):
        shared.publish(f"live/{name}", content)
        os.utime(shared.path("live", name), (0, 0))
    with unreadable(inbox_name(record)):
        prune(settings, db, shared, time.time())
    assert shared.names("live") == [inbox_name(record), "newer.json"]
    prune(settings, db, shared, time.time())
    assert (shared.names("live"), shared.names("inbox")) == (["newer.json"], [retired_name(record)])
    assert len(shared.names("rejected")) == 1


def test_a_late_node_joins_the_archived_run_that_the_database_lacks(settings, db, shared):
    run = make_run(nodes=["n1", "n2"], gpu_count=2)
    path = archive_path("lab", "41", 41, START)
    shared.publish(path, encode(run))
    arrive(shared, replace(run.records[0], node="n2"))
    with unreadable(os.path.basename(path)):
        one_pass(settings, db, shared, run.job)
    assert (shared.archived_run(run.job), len(shared.names("inbox"))) == (run, 1)
    one_pass(settings, db, shared, run.job)
    assert [record.node for record in shared.archived_run(run.job).records] == ["n1", "n2"]


def test_storing_a_run_leaves_the_next_runs_live_record(settings, db, shared):
    run = make_run(state="REQUEUED")
    following = replace(run.records[0], start=run.job.end + 200, restarts=1, ended_by=None)
    arrive(shared, run.records[0])
    shared.publish("live/lab+41+n1.json", encode(following))
    one_pass(settings, db, shared, run.job)
    assert (load_run(db, run.job), list(shared.live_records())) == (run, [following])


def test_a_row_without_its_owner_is_waited_for(settings, db, shared):
    run = make_run()
    arrive(shared, run.records[0])
    one_pass(settings, db, shared, replace(run.job, uid=None))
    assert (load_run(db, run.job), len(shared.names("inbox"))) == (None, 1)


def test_impossible_figures_are_set_aside_and_a_newer_format_is_kept(settings, db, shared):
    gpu = make_gpu((100, 10, 1))
    gpu.usage.busy_s = 500
    run = make_run(gpu)
    arrive(shared, run.records[0])
    shared.publish("inbox/newer.json", b'{"format": 99}')
    one_pass(settings, db, shared, run.job)
    assert (shared.names("inbox"), len(shared.names("rejected"))) == (["newer.json"], 1)


def test_a_record_that_cannot_be_read_waits_and_holds_up_no_other(settings, db, shared):
    runs = [make_run(job_id_raw=job_id_raw) for job_id_raw in (1, 2, 3)]
    jobs = [run.job for run in runs]
    for run in runs:
        arrive(shared, run.records[0])
    with unreadable(inbox_name(runs[1].records[0])):
        one_pass(settings, db, shared, *jobs)
    assert [load_run(db, job) for job in jobs] == [runs[0], None, runs[2]]
    one_pass(settings, db, shared, *jobs)
    assert [load_run(db, job) for job in jobs] == runs


def test_pruning_bounds_every_folder(settings, db, shared):
    now = int(time.time())
    old, new = (make_run(job_id_raw=days * 1000, start=now - days * DAY_S) for days in (100, 2))
    Merger(settings, db, shared, now).store([old, new])
    silent = make_run(job_id_raw=7).records[0]
    arrive(shared, silent, "live", age_s=DAY_S)
    arrive(shared, make_run(job_id_raw=8).records[0], "live")
    arrive(shared, make_run(job_id_raw=9).records[0], "rejected", age_s=40 * DAY_S)
    prune(settings, db, shared, now)
    assert (shared.names("archive/lab"), shared.archived_run(new.job)) == (["2"], new)
    assert (shared.names("inbox"), shared.names("rejected")) == ([retired_name(silent)], [])
    assert [record.job_id_raw for record in shared.live_records()] == [8]
    assert load_run(db, old.job) == old


def test_a_run_that_pruning_has_passed_is_stored_but_not_archived_for_ever(settings, db, shared):
    now = int(time.time())
    prune(settings, db, shared, now)
    late = make_run(start=now - 100 * DAY_S)
    Merger(settings, db, shared, now).store([late])
    assert (load_run(db, late.job), shared.names("archive")) == (late, [])


def test_batches_are_bounded_by_their_gpus_and_keep_a_job_together(shared):
    record = replace(make_run().records[0], gpus=[make_gpu((1, 0, 0))] * 700)
    for job_id_raw in range(1, 4):
        for node in ("n1", "n2"):
            arrive(shared, replace(record, job_id_raw=job_id_raw, node=node))
    batches = [[each.record.job_id_raw for each in batch] for batch in Inbox(shared).batches()]
    assert batches == [[1, 1, 2, 2], [3, 3]]


def test_a_node_that_was_silent_for_a_while_counts_with_its_latest_record(settings, db, shared):
    run = make_run()
    early, late = (
        replace(run.records[0], elapsed_s=seconds, ended_by=None, gpus=[make_gpu((seconds, 10, 1))])
        for seconds in (300, 21000)
    )
    shared.publish(f"inbox/{retired_name(early)}", encode(early))
    shared.publish("live/lab+41+n1.json", encode(late))
    one_pass(settings, db, shared, run.job)
    assert load_run(db, run.job).records == [late]


SACCT = f"""#!{sys.executable} -S
import sys
words = sys.argv
end = next(word for word in words if word.startswith("--delimiter=")).partition("=")[2]
row = dict(JobID=41, JobIDRaw=41, Cluster="lab", UID=2001, State="COMPLETED", NodeList="n1")
row.update(Start={START}, End={START + 60}, AllocTRES="gres/gpu=1")
if int(words[words.index("-S") + 1].removeprefix("uts")) <= row["End"]:
    print(*(row.get(field, "") for field in words[words.index("-o") + 1].split(",")), "", sep=end)
"""


def test_a_record_that_is_stuck_delays_its_runs_count_for_an_hour_only(
    settings, db, shared, tmp_path
):
    write_program(tmp_path / "sacct", SACCT)
    settings.slurm.bin_dir = str(tmp_path)
    note_first_pass(db, START)
    run = make_run(make_gpu((60, 10, 1)))
    arrive(shared, run.records[0])
    counts = []
    for now in (START + 1800, START + 3600, START + 5400):
        merger = Merger(settings, db, shared, now)
        store_unrecorded(merger)
        counts.append(merger.stored)
    assert (counts, load_run(db, run.job).records) == ([0, 0, 1], [])
    one_pass(settings, db, shared, run.job)
    assert load_run(db, run.job) == run


def test_when_a_comment_may_be_written():
    job = make_run().job
    line = "gpueff1 util=10.0"
    next_run = replace(job, submit=job.end, start=None)
    old_array_task = replace(job, job_id="41_2", job_id_raw=43, submit=1)
    assert needs_writing(job, line, [Row(replace(job, submit=1, start=2), "theirs"), Row(job)])
    assert needs_writing(job, line, [Row(job, "gpueff1 util=5.0")])
    assert needs_writing(job, "JS1:H4sI", [Row(job, "JS1:None")])
    for rows in (
        [Row(job, "JS1:None")],
        [],
        [Row(job, line)],
        [Row(job, '{"site": 1}')],
        [Row(job, "JS1:Short")],
        [Row(job), Row(next_run)],
        [Row(job), Row(old_array_task)],
    ):
        assert not needs_writing(job, line, rows)
