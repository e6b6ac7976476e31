"""The database on a real cluster: lost, replaced, read by a user, and moved to another host."""

import re

import pytest

from tests.rigs.lab import Lab, Site
from tests.rigs.lab.helpers import collected, load
from tests.rigs.lab.install import CHECKOUT

DB = "/var/lib/gpueff/db/gpueff.db"
SETTINGS = {
    "recorder": {"interval_s": 1},
    "collector": {"node_wait_s": 1, "site_interval_s": 1},
}


@pytest.fixture(scope="module")
def lab():
    with Lab(Site(several_hosts=True, settings=SETTINGS)) as lab:
        yield lab


def ran(lab):
    job = lab.sbatch(load(80, seconds=2), "--gres=gpu:1")
    lab.wait(job)
    lab.settle()
    return job


def measured(lab, user="bob", host="admin"):
    query = "SELECT job_id || ifnull(not_measured, '') FROM runs ORDER BY start"
    return lab.run(["sqlite3", DB, query], user, host).stdout.split("\n")[:-1]


@pytest.fixture(scope="module")
def jobs(lab):
    """The backup is from before them."""
    lab.gpueff("collect", user="root")
    lab.run(f"sqlite3 -readonly {DB} '.backup /var/lib/gpueff/backup'", host="admin")
    jobs = [ran(lab)]
    collected(lab, jobs[0])
    return jobs


@pytest.mark.parametrize(
    "mishap",
    [
        f"rm {DB}",
        "rm -r db",
        f"install -m 600 backup copy && mv copy {DB}",
        f"dd if=/dev/zero of={DB} bs=4096 seek=3 count=12 conv=notrunc",
    ],
    ids=["deleted", "deleted with its folder", "root's mv", "damaged"],
)
def test_the_next_pass_heals_it_and_blames_no_node(lab, jobs, mishap):
    lab.run(mishap, host="admin", cwd="/var/lib/gpueff")
    assert "Read 1 run back" in lab.gpueff("collect", user="root").stdout
    assert measured(lab) == jobs


def test_a_report_from_an_old_copy_says_that_runs_may_be_missing(lab, jobs):
    lab.run(f"cp /var/lib/gpueff/backup {DB}", host="admin")
    assert "runs may be missing" in lab.gpueff("report", user="root").stderr
    lab.gpueff("collect", user="root")
    assert lab.gpueff("report", user="root").stderr == ""


def test_gpueff_reads_it_for_a_user_after_root_has_taken_the_log_away(lab, jobs):
    assert measured(lab, "root") == jobs
    assert "alice" in lab.gpueff("report", user="bob", host="admin").stdout


def test_a_users_open_query_holds_up_nothing(lab, jobs):
    lab.gpueff("collect", user="root")
    pager = lab.popen(["sqlite3", DB], "bob", "admin")
    pager.stdin.write("BEGIN; SELECT count(*) FROM runs;\n")
    pager.stdin.flush()
    assert pager.stdout.readline() == "1\n"
    jobs.append(ran(lab))
    lab.wait_for(lambda: lab.gpueff("collect", user="root") and measured(lab) == jobs)
    for command, user in (("notify", "root"), ("report", "root"), ("report", "bob")):
        lab.gpueff(command, user=user, host="admin")
    assert pager.poll() is None
    pager.communicate()
    assert lab.run(["sqlite3", DB, "DELETE FROM void"], "bob", "admin", check=False).returncode


def test_another_host_refuses_until_it_takes_over(lab, jobs):
    for command in (["collect"], ["notify", "--send"]):
        refused = lab.gpueff(*command, user="root", host="login", check=False)
        assert (refused.returncode, "run on admin" in refused.stderr) == (1, True)
    lab.gpueff("collect", "--take-over", user="root", host="login")
    assert measured(lab, host="login") == jobs
    assert "run on login" in lab.gpueff("collect", user="root", host="admin", check=False).stderr


def follow(lab, heading, host):
    """Runs the commands under that heading of the page on operations."""
    page = (CHECKOUT / "docs/operations.md").read_text()
    commands = re.search(rf"## {heading}\n.*?```sh\n(.*?)```", page, re.S)[1]
    commands = commands.replace("/root/", "/var/lib/gpueff/")  # Each host has its own of that.
    return lab.run(["sh", "-ec", commands], "root", host).stdout


def test_backing_up_restoring_and_moving_as_documented(lab, jobs):
    backup = "/var/lib/gpueff/gpueff-backup.db"
    lab.gpueff("collect", "--take-over", user="root", host="admin")
    assert f"Saved {len(jobs)} run" in follow(lab, "Backups", "admin")
    assert lab.run(f"stat -c '%U %a' {backup}", host="admin").stdout == "root 600\n"
    refused = lab.gpueff("backup", "/tmp/mine", user="bob", host="admin", check=False)
    assert "only an admin" in refused.stderr
    # The backup alone has the first runs, and the archive alone the next.
    lab.run(f"rm -r {lab.shared}/archive/*", host="admin")
    jobs.append(ran(lab))
    collected(lab, jobs[-1])
    lab.run(f"rm {DB}", host="admin")
    assert "Read 1 run back" in follow(lab, "Restoring", "admin")
    assert measured(lab) == jobs

    follow(lab, "Backups", "admin")
    lab.run(f"cp {backup} {lab.shared}/carried", host="admin")
    lab.run("rm -rf /var/lib/gpueff/db /var/lib/gpueff/gpueff.db", host="login")
    lab.run(f"mv {lab.shared}/carried {backup}", host="login")
    follow(lab, "Moving the collector", "login")
    follow(lab, "Restoring", "login")
    assert measured(lab, host="login") == jobs
