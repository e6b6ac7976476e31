"""Separate nodes, a shared directory, a collector on a timer, and a login host with no database."""

import os

import pytest

from tests.rigs.lab import Site, faults
from tests.rigs.lab.helpers import (
    collected,
    held_job,
    load,
    local_dir,
    query,
    release,
    stored,
    wait_measured,
)

SETTINGS = {"recorder": {"interval_s": 1}, "shipper": {"retry_s": 1}}
ON_N1 = ("--gres=gpu:1", "-w", "n1")


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(Site(several_hosts=True, settings=SETTINGS)) as lab:
        yield lab


@pytest.fixture(scope="module")
def job(lab):
    job = lab.sbatch(load(50, 1000, 3), *ON_N1)
    lab.wait(job)
    collected(lab, job)
    return job


def shipped(lab, count, mem_mib=1000):
    """Ended jobs whose records wait in the inbox."""
    jobs = [lab.sbatch(load(50, mem_mib, 2), "--gres=gpu:1") for _ in range(count)]
    lab.wait(*jobs)
    lab.settle()
    return jobs


def test_a_login_host_reads_a_job_before_and_after_the_collector(lab):
    (job,) = shipped(lab, 1)
    (before,) = lab.runs(job)
    assert stored(lab, job) == []
    collected(lab, job)
    assert lab.runs(job)[0]["gpus"] == before["gpus"] != []
    assert lab.comment(job).startswith("gpueff1 ")
    assert list(lab.path("/var/lib/gpueff", "login").glob("**/*.db")) == []
    owners = {path.stat().st_uid for path in lab.shared.rglob("*")}
    assert owners == {int(lab.run("id -u gpueff").stdout)}


def test_a_running_job_is_null_until_its_figures_arrive(lab, job):
    running = held_job(lab, *ON_N1)
    wait_measured(lab, running)
    (run,) = lab.wait_for(lambda: [r for r in lab.runs(running) if r["state"] == "RUNNING"])
    assert run["util_pct"] is None
    release(lab, running)
    lab.configure(recorder={"live_interval_s": 2})
    running = held_job(lab, *ON_N1)
    (run,) = lab.wait_for(lambda: [r for r in lab.runs(running) if r["util_pct"]])
    assert (run["state"], run["gpus"][0]["mem_peak_mib"]) == ("RUNNING", 4096)
    release(lab, running)


def test_a_node_that_reports_late_is_waited_for_then_given_up_then_merged(lab):
    with faults.shared_missing(lab, "n2"):
        job = lab.sbatch(f"srun {load(50, 1000, 4)}", "--nodes=2", "--gres=gpu:1")
        lab.wait(job)
        lab.settle()
    lab.gpueff("collect", user="root")
    assert stored(lab, job) == []
    lab.configure(collector={"node_wait_s": 0})
    (row,) = collected(lab, job)
    assert row["coverage_pct"] <= 50
    assert lab.runs(job)[0]["missing_nodes"] == ["n2"]
    assert "ship as root" in lab.gpueff("collect", host="n2", check=False).stderr
    said = lab.gpueff("collect", user="root", host="n2").stdout
    assert said.startswith("Shipped 1 record. This host has no database")
    (row,) = collected(lab, job)
    assert row["coverage_pct"] > 50
    assert [gpu["node"] for gpu in lab.runs(job)[0]["gpus"]] == ["n1", "n2"]


def test_a_node_that_dies_counts_with_what_it_had_shipped(lab):
    lab.configure(recorder={"live_interval_s": 1})
    job = held_job(lab, "--gres=gpu:1", "-w", "n2", "--no-requeue")
    lab.wait_for(lambda: [run for run in lab.runs(job) if run["util_pct"]])
    lab.crash("n2")
    lab.configure(collector={"node_wait_s": 0, "site_interval_s": 0})
    (row,) = collected(lab, job)
    lab.boot("n2")
    assert (row["state"], row["mem_peak_mib"]) == ("NODE_FAIL", 4096)


def test_a_run_whose_record_waited_and_was_never_used_is_still_counted(lab):
    lab.gpueff("collect", user="root")
    (job,) = shipped(lab, 1)
    (path,) = lab.shared.glob(f"inbox/lab+{job}+*")
    path.write_text('{"format": 99}')
    later = lab.sbatch("sleep 3", "-p", "cpu")  # Takes the search well past the job's end.
    lab.wait(later)
    lab.configure(collector={"node_wait_s": 0, "site_interval_s": 0})
    lab.gpueff("collect", user="root")
    assert stored(lab, job) == []
    path.unlink()
    assert len(collected(lab, job)) == 1


def test_bad_files_are_set_aside_and_the_others_go_on(lab):
    good, cut = shipped(lab, 2)
    inbox = lab.shared / "inbox"
    (path,) = inbox.glob(f"lab+{cut}+*")
    content = path.read_bytes()
    path.write_bytes(content[:200])
    (inbox / "huge.json").write_bytes(b" " * (3 << 20))
    (inbox / "notes.txt").write_text("hello")
    (inbox / "renamed.json").write_bytes(content)
    (inbox / "link.json").symlink_to("/etc/shadow")
    (inbox / "folder").mkdir()
    os.mkfifo(inbox / "pipe")
    result = lab.gpueff("collect", user="root")
    assert result.stderr.count("file set aside") == 7
    assert (len(stored(lab, good)), stored(lab, cut)) == (1, [])
    assert lab.gpueff("collect", user="root").stderr == ""


def test_collectors_that_are_killed_or_run_at_once_store_each_run_once(lab):
    jobs = shipped(lab, 6)
    for step in range(12):
        # The whole process group, so that a sacctmgr in flight dies too.
        lab.run(f"timeout -s KILL {0.12 + 0.03 * step} gpueff collect", host="admin", check=False)
    passes = [lab.popen(["gpueff", "collect"], host="admin") for _ in range(2)]
    assert [each.wait() for each in passes] == [0, 0]
    for job in jobs:
        assert [row["mem_peak_mib"] for row in stored(lab, job)] == [1000]
        assert len(query(lab, "SELECT * FROM run_gpus WHERE job_id = ?", job)) == 1
        assert lab.comment(job).startswith("gpueff1 ")


def test_another_user_cannot_forge_alter_or_plant_anything(lab, job):
    running = held_job(lab, *ON_N1)
    wait_measured(lab, running)
    (archived,) = lab.shared.glob(f"archive/lab/0/{job}-*")
    node = f"{faults.LOCAL_DIR}/n1"
    folders = [
        f"{lab.shared}/{name}" for name in (".", "inbox", "live", "archive", "archive/lab/0")
    ]
    folders += [
        f"{node}/{name}" for name in (".", "jobs", f"jobs/{running}", "outbox", "snapshots")
    ]
    folders += [f"{node}/cache", lab.prefix, lab.prefix / "hooks"]
    attempts = [f"ln -s /etc/passwd {folder}/planted" for folder in folders]
    attempts += [
        f"echo >> {archived}",
        f"rm -f {archived}",
        f"echo >> {node}/snapshots/{running}.json",
    ]
    attempts.append(f"chmod u+w {node}/snapshots/{running}.json")
    for user in ("alice", "bob"):
        for attempt in attempts:
            assert lab.run(attempt, user, "n1", check=False).returncode, (user, attempt)
    snapshot = f"cat {node}/snapshots/{running}.json"
    assert [lab.run(snapshot, user, "n1", check=False).returncode for user in ("alice", "bob")] == [
        0,
        1,
    ]
    release(lab, running)


def test_a_record_that_a_user_owns_is_not_believed(lab):
    (job,) = shipped(lab, 1)
    lab.run(f"chown bob {lab.shared}/inbox/lab+{job}+*")
    assert "it belongs to uid" in lab.gpueff("collect", user="root").stderr
    assert stored(lab, job) == []


def test_after_pruning_the_database_or_the_comment_answers(lab):
    (job,) = shipped(lab, 1, mem_mib=1234)
    collected(lab, job)
    (whole,) = lab.runs(job)
    lab.configure(collector={"archive_days": 0})
    lab.wait_for(
        lambda: lab.gpueff("collect", user="root") and not any(lab.shared.glob("archive/*/*"))
    )
    assert lab.runs(job, host="admin")[0]["gpus"] == whole["gpus"]
    (run,) = lab.runs(job)
    assert (run["partial"], run["gpus"][0]["mem_peak_mib"]) == (True, 1234)
    assert run["util_pct"] == pytest.approx(whole["util_pct"], abs=0.06)
    assert not any((local_dir(lab, "n1") / "outbox").glob("*.json"))


def test_under_private_data_a_user_reads_only_their_own_runs(make_lab):
    private = ["PrivateData=jobs"]
    lab = make_lab(Site(several_hosts=True, slurmdbd_conf=private, settings=SETTINGS))
    (job,) = shipped(lab, 1)
    (live,) = lab.shared.glob("live/*")
    assert lab.run(["cat", live], "bob", check=False).returncode
    collected(lab, job)
    (run,) = lab.runs(job)
    assert (run["partial"], run["gpus"][0]["mem_peak_mib"]) == (False, 1000)
    for host in ("login", "admin"):
        refused = lab.gpueff(job, user="bob", host=host, check=False)
        assert (refused.returncode, refused.stdout) == (1, "")
    (archived,) = lab.shared.glob("archive/*/*/*")
    for attempt in (f"cat {archived}", f"ls {archived.parent}", "cat /var/lib/gpueff/db/gpueff.db"):
        assert lab.run(attempt, "bob", "admin", check=False).returncode
    lab.configure(service={"access": "open"})
    lab.gpueff("collect", user="root")
    lab.run(["cat", archived], "bob")
