"""The cluster layout on real NFS with root squash. Version 3 has POSIX ACLs, and 4.2 has none."""

import contextlib
import os
import pwd
import re
import subprocess
from types import SimpleNamespace

import pytest

from gpueff.settings.load import load_settings
from gpueff.spool.service_account import as_account
from tests.rigs.lab import Site, a100_node
from tests.rigs.lab.fixtures import RUNNING
from tests.rigs.lab.helpers import collected, stored, wait_measured
from tests.rigs.lab.sandbox import PATIENCE_S, USERS
from tests.rigs.matrix.guest_lab import CGROUP_PLUGINS, CONSTRAINTS
from tests.rigs.matrix.nfs_lab import NfsLab
from tests.rigs.submission import SCRIPT, patient, publish_note, runs_of

pytestmark = pytest.mark.lab

SITE = Site(
    [a100_node("n1", cpus=4, memory_mib=1500)],
    {"gpu": "Nodes=n1", "unrecorded": "Nodes=n1"},
    slurm_conf=[*CGROUP_PLUGINS, "DefMemPerCPU=300"],
    cgroup_conf=CONSTRAINTS,
    several_hosts=True,
    sacctmgr=["add coordinator account=physics names=alice"],
    settings={
        "service": {"access": "closed"},
        "hooks": {"deadline_s": 60},  # An emulated CPU takes seconds to start Python.
        "recorder": {"interval_s": 2, "live_interval_s": 20, "partitions": ["gpu"]},
    },
)
UNTIL_TOLD = "until [ -e end-$SLURM_JOB_ID ]; do sleep 1; done"
UTIL_PCT = 40
BUSY = re.compile(r"\b(39|40|41)%")


@pytest.fixture(scope="module")
def guest(pytestconfig):
    with NfsLab(SITE, os.environ.get("GUEST_SITE", "").removeprefix("nfs-")) as lab:
        pytestconfig.stash[RUNNING] = [lab]
        machine = lab.machine("n1")
        for gpu in machine.positions:
            machine.load(gpu, UTIL_PCT, 1024)
        yield lab


def end(guest, *jobs):
    for job in jobs:
        (guest.home("alice") / f"end-{job}").touch()
    guest.wait(*jobs)


def measured_job(guest):
    job = guest.sbatch(UNTIL_TOLD, "--gres=gpu:1")
    wait_measured(guest, job, 4)
    return job


def own_job(guest):
    """A job that only `gpueff record` records, into a home on the server."""
    script = f"HOME={guest.nfs_home} gpueff record; touch began-$SLURM_JOB_ID; {UNTIL_TOLD}"
    job = guest.sbatch(script, "--gres=gpu:1", "-p", "unrecorded")
    guest.wait_for((guest.home("alice") / f"began-{job}").exists, "`gpueff record` to return")
    return job


def util_pct(guest, job, **options):
    (run,) = guest.runs(job, **options)
    return [gpu["util_pct"] for gpu in run["gpus"]]


def assert_measured(guest, job, **options):
    assert util_pct(guest, job, **options) == [pytest.approx(UTIL_PCT, abs=2)]


def readable_by(guest, user, text):
    """The files with that text that the user can open, given their names."""
    on_disk = guest.run(["grep", "-rl", text, guest.export / guest.shared.name]).stdout.split()
    paths = [path.replace(str(guest.export), str(guest.nfs)) for path in on_disk]
    return guest.run(["grep", "-l", text, *paths], user, check=False).stdout.split()


@contextlib.contextmanager
def submission_filter(guest, edit=str):
    conf = guest.conf_path().read_text()
    text = (guest.prefix / "hooks/cli_filter.lua").read_text()
    guest.conf_path("cli_filter.lua").write_text(edit(text))
    line = re.search(r"^#(CliFilterPlugins=.*\n)", guest.setup_output, re.M)[1]
    guest.conf_path().write_text(conf + line)
    try:
        yield
    finally:
        guest.conf_path().write_text(conf)


@pytest.fixture(scope="module")
def job(guest):
    job = measured_job(guest)
    end(guest, job)
    collected(guest, job)
    return job


@pytest.fixture(scope="module")
def script(guest, opened):
    """A script that has a note."""
    path = guest.home("alice") / "train.sh"
    path.write_text(SCRIPT)
    with as_account(pwd.getpwnam("gpueff")):
        publish_note(load_settings(str(guest.config)), runs_of(path, USERS["alice"]))
    return path


def test_root_is_squashed_and_doctor_finds_the_directory_usable(guest, job):
    assert guest.run(["touch", guest.shared / "by-root"], check=False).returncode
    assert {path.owner() for path in (guest.export / "gpueff").rglob("*")} == {"gpueff"}
    for host in ("admin", "n1"):
        said = guest.gpueff("doctor", user="root", host=host, check=False).stdout
        assert f"The shared directory {guest.shared} is usable" in " ".join(said.split()), said
        assert "Permission denied" not in said


def test_a_closed_site_lets_the_owner_in_by_acl_or_says_why_not(guest, job):
    assert BUSY.search(guest.output(job)), guest.output(job)
    assert_measured(guest, job, user="root")
    if guest.has_acls:
        assert_measured(guest, job)
    else:
        assert "has no ACLs" in " ".join(guest.gpueff(job, check=False).stdout.split())
    assert bool(readable_by(guest, "alice", "alice")) == guest.has_acls
    assert readable_by(guest, "bob", "alice") == []


def test_a_coordinator_gets_in_by_acl_or_is_told_why_not(guest, job):
    hers, his = (
        guest.gpueff("report", "-A", "physics", user=user, check=False) for user in ("alice", "bob")
    )
    assert (his.returncode, his.stdout) == (1, "")
    if guest.has_acls:
        assert "physics" in hers.stdout, hers.stderr
    else:
        assert "has no ACLs" in hers.stderr


def test_setup_finds_nothing_to_change(guest, job):
    check = guest.gpueff("setup", "--check", "--prefix", guest.prefix, user="root", check=False)
    assert check.returncode == 0, check.stdout + check.stderr


def test_root_makes_a_private_backup_on_the_server(guest, job):
    assert "Saved 1 run" in guest.gpueff("backup", guest.nfs / "backups/db", user="root").stdout
    assert (guest.export / "backups/db").stat().st_mode & 0o777 == 0o600


@pytest.fixture(scope="module")
def opened(guest, job):
    """The site is open from here on."""
    guest.configure(service={"access": "open"})
    guest.gpueff("collect", user="root")


def test_an_open_site_needs_no_acls(guest, job, opened):
    guest.wait_for(lambda: readable_by(guest, "bob", "alice"), "the login host to see new modes")
    assert_measured(guest, job, user="bob")


def test_sbatch_prints_the_note(guest, script, opened):
    with submission_filter(guest, patient):
        assert "gpueff fix" in guest.run(["sbatch", "--hold", script], "alice").stderr


def shippers(guest):
    """Without the `timeout` above each."""
    return [p for p in guest.processes() if re.match(r"\S+ -I -m gpueff.hook shipper", p.command)]


def outcome(child):
    """The exit status and the errors; None for a command that hangs."""
    try:
        errors = child.communicate(timeout=PATIENCE_S / 2)[1]
    except subprocess.TimeoutExpired:
        child.kill()
        return None
    return child.returncode, errors


@pytest.fixture(scope="module")
def outage(guest, job, script, opened):
    """What happened while the server was away. Two jobs began before, and two meanwhile."""
    seen = SimpleNamespace(before=measured_job(guest), own_before=own_job(guest))
    saved = f"alice/.local/state/gpueff/runs/**/{seen.own_before}+*.json"
    guest.wait_for(lambda: any('"uuid"' in path.read_text() for path in guest.export.glob(saved)))
    guest.run("sleep 10")
    with guest.server_away():
        commands = {
            "reader": guest.popen(["gpueff", job], "alice"),
            "collector": guest.popen(["gpueff", "collect", "--quiet"], host="admin"),
        }
        with submission_filter(guest):
            seen.submitted = guest.run(["sbatch", "--hold", script], "alice")
        seen.during, seen.own_during = measured_job(guest), own_job(guest)
        end(guest, seen.before, seen.during, seen.own_before, seen.own_during)
        guest.wait_for(lambda: len(shippers(guest)) <= 1, "all shippers but one to leave")
        seen.commands = {name: outcome(child) for name, child in commands.items()}
    return seen


def test_jobs_start_and_end_with_their_summaries_while_the_server_is_away(guest, outage):
    for job in (outage.before, outage.during, outage.own_before, outage.own_during):
        assert guest.sacct(job, "State,ExitCode") == [{"State": "COMPLETED", "ExitCode": "0:0"}]
    for job in (outage.before, outage.during):
        assert BUSY.search(guest.output(job)), guest.output(job)
    assert outage.submitted.stderr == ""
    assert guest.drained_nodes() == {}


@pytest.mark.parametrize("name", ["reader", "collector"])
def test_a_command_gives_up_in_one_line_while_the_server_is_away(guest, outage, name):
    assert outage.commands[name], "it hung"
    status, errors = outage.commands[name]
    assert status == 1
    assert errors.count("\n") == 1
    assert f"{guest.shared} does not answer" in errors


def test_each_run_is_stored_once_when_the_server_is_back(guest, outage):
    guest.settle()
    # A shipper waits for 5 minutes, and an emulated CPU can make the outage longer.
    guest.gpueff("collect", "--ship-only", user="root", host="n1")
    for job in (outage.before, outage.during):
        collected(guest, job)
        assert len(stored(guest, job)) == 1
        assert_measured(guest, job)
        assert guest.comment(job).startswith("gpueff1 ")


def test_record_keeps_what_it_saved_before_its_home_went_away(guest, outage):
    home = {"HOME": guest.nfs_home}
    assert_measured(guest, outage.own_before, env=home)
    assert util_pct(guest, outage.own_during, env=home) in ([], [None])


def test_root_has_a_person_forgotten(guest, outage):
    guest.gpueff("forget", "alice", "--yes", user="root")
    found = guest.run(["grep", "-rl", "alice", guest.export / guest.shared.name], check=False)
    assert (found.returncode, found.stdout) == (1, "")
