"""Each test breaks one thing in a real cluster. Where doctor prints a cure, the test runs it."""

import contextlib
import re
import time
from dataclasses import dataclass

import pytest

from tests.rigs.lab import MAIL_SETTINGS, Node, Site, a100_node, mig_node, slurm_version

SITE = {
    "nodes": [a100_node("n1"), Node("c1")],
    "partitions": {"cpu": "Nodes=c1", "gpu": "Nodes=n1"},
}
RELEASE = "{}.{:02}".format


@dataclass
class Entry:
    level: str
    words: str
    lines: list


class Report:
    def __init__(self, lab, *args, host="n1", user="root", before="", **options):
        self._lab, self._host = lab, host
        command = ["sh", "-c", f'{before}\nexec gpueff doctor "$@"', "doctor", *args]
        command = ["unshare", "--mount", *command] if before else command
        done = lab.run(command, user, host, check=False, **options)
        assert done.stderr == ""
        self.text, self.code = done.stdout, done.returncode
        self.entries = [
            Entry(level, " ".join(rest.split()), re.findall(r"(?m)^ {13}(.*)", rest))
            for level, rest in re.findall(r"(?m)^(ok|warning|FAULT) +(.*(?:\n .*)*)", self.text)
        ]
        assert self.code == any(entry.level == "FAULT" for entry in self.entries), self.text

    def has(self, level, words):
        found = [entry for entry in self.entries if entry.level == level and words in entry.words]
        assert found, self.text
        assert level == "FAULT" or self.code == 0, self.text
        return found[0]

    def cure(self, words):
        """Run the fault's line, after which there must be no fault."""
        (line,) = self.has("FAULT", words).lines
        self._lab.run(line, host=self._host)
        after = Report(self._lab, host=self._host)
        assert after.code == 0, after.text


@contextlib.contextmanager
def edited(path, change):
    before = path.read_text()
    path.write_text(change(before))
    try:
        yield
    finally:
        path.write_text(before)


def without(key, *more):
    return lambda text: re.sub(rf"(?m)^{key}=.*\n", "", text) + "".join(f"{x}\n" for x in more)


def set_up(lab, host="admin"):
    lab.gpueff("setup", "--prefix", lab.prefix, user="root", host=host)


@pytest.fixture(scope="module")
def machine_lab(open_lab):
    unchained = {"hooks": {"prolog": "", "epilog": ""}}  # Setup keeps a chain whose key is gone.
    with open_lab(Site(**SITE, settings=unchained)) as lab:
        yield lab


@pytest.fixture
def one(machine_lab):
    """gpueff's one-machine default, whose hooks follow its settings back after each test."""
    before = machine_lab.config.read_bytes()
    yield machine_lab
    if machine_lab.config.read_bytes() != before:
        machine_lab.config.write_bytes(before)
        set_up(machine_lab)


@pytest.fixture(scope="module")
def cluster(open_lab):
    with open_lab(Site(**SITE, several_hosts=True, settings={"shipper": {"retry_s": 1}})) as lab:
        lab.run("rm -rf /var/lib/gpueff/db", host="n1")
        yield lab


def test_a_fresh_install_has_only_warnings_and_doctor_changes_nothing(make_lab):
    lab = make_lab(Site(**SITE, service_account=False))
    side_files = ("-name", "*.db-shm", "-o", "-name", "*.db-wal")  # Each reader stamps these.
    listing = ["find", lab.prefix, *side_files, "-o", "-printf", "%p %m %U %s %T@ %C@\n"]
    before = lab.run(listing).stdout
    report = Report(lab)
    assert lab.run(listing).stdout == before
    report.has("warning", "No job has been measured yet")
    report.has("warning", "Mail is not set up")
    report.has("ok", "root may write comments")
    assert Report(lab, host="admin").code == Report(lab, host="login", user="alice").code == 0


def test_the_table_leads_from_positions_to_uuids(one):
    gpus = sorted(one.machine("n1").gpus, key=lambda gpu: gpu.minor)
    table = Report(one).has("ok", "Slurm's GPUs on n1").lines
    assert [row.split()[:3] for row in table] == [
        [str(position), f"/dev/nvidia{gpu.minor}", gpu.uuid] for position, gpu in enumerate(gpus)
    ]


def test_gpus_that_cannot_be_matched(one):
    with edited(one.conf_path("gres.conf"), lambda text: text.replace("[0-3]", "[1-4]")):
        (line,) = Report(one).has("FAULT", "Slurm's GPU 3 matches no device").lines
        one.configure(f"[recorder]\n{line}")
        Report(one).has("ok", "going by the gpu_order setting")


def test_a_driver_that_is_not_loaded_or_hangs(one):
    with contextlib.ExitStack() as stack:
        stack.callback(one.machine("n1").fail_init(9).stop)
        Report(one).has("FAULT", "driver is not loaded")
        assert Report(one, host="admin").code == 0
    with contextlib.ExitStack() as stack:
        stack.callback(one.machine("n1").hang("nvmlInit", ignore_signals=True).stop)
        Report(one, "--timeout", "4").has("FAULT", "NVML did not answer in 4 s")


@pytest.mark.parametrize(
    ("key", "level"), [("Prolog", "FAULT"), ("Epilog", "FAULT"), ("TaskEpilog", "warning")]
)
def test_a_hook_that_slurm_conf_does_not_name(one, key, level):
    with edited(one.conf_path(), without(key)):
        (line,) = Report(one).has(level, f"does not name gpueff's {key}").lines
    assert line in one.conf_path().read_text().splitlines()


def test_prolog_flags(one):
    with edited(one.conf_path(), without("PrologFlags", "PrologFlags=Serial")):
        assert Report(one).has("FAULT", "lacks Alloc").lines == ["PrologFlags=Alloc,Serial"]


def test_a_timeout_that_would_drain_nodes(one):
    with edited(one.conf_path(), lambda text: f"{text}PrologEpilogTimeout=3\n"):
        Report(one).has("FAULT", "PrologEpilogTimeout is 3 s")


def test_an_edit_that_slurm_has_not_read(one):
    with edited(one.conf_path(), without("Epilog")):
        one.restart("slurmctld")
    (line,) = Report(one).has("FAULT", "does not have this slurm.conf's Epilog").lines
    one.run(line)
    one.wait_for(lambda: Report(one).code == 0)


def test_our_prolog_out_of_order_or_the_sites_twice(one):
    folder = one.root / "prolog.d"
    one.run(
        f"mkdir {folder}; ln -s /bin/true {folder}/a; ln -s {one.prefix}/hooks/prolog {folder}/z"
    )
    with edited(one.conf_path(), without("Prolog", f"Prolog={folder}/*")):
        Report(one).has("warning", "Prolog does not run last")
        one.configure(hooks={"prolog": f"{folder}/a"})
        Report(one).has("FAULT", "runs twice")


def test_hooks_of_another_installation(one):
    other = one.root / "other"
    one.gpueff("setup", "--prefix", other, user="root")
    report = Report(one, "--config", other / "gpueff.toml")
    report.has("FAULT", f"belongs to another configuration, {one.config}")


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        ("rm hooks/epilog", "epilog is missing. Slurm drains"),
        ("chmod 644 hooks/prolog", "prolog is not executable"),
        ("chmod 700 hooks/task-epilog", "task-epilog is not executable"),
        ("chmod 750 hooks", "Users cannot enter"),
        ("echo 'exit 0' > hooks/prolog", "is not what setup wrote"),
        ("sed -i '/^gpueff_python/s,=.*,=/old/python,' hooks/*", 'for Python "/old/python"'),
        ("chmod o+w hooks/prolog", "everyone can write to"),
        ("chmod g+w ..", "its group can write to"),
        ("chmod 1777 .", "everyone can write to"),
        ("chown alice hooks", "hooks belongs to uid 61001"),
        ("chown alice gpueff.toml", "gpueff.toml belongs to uid 61001"),
        ("chmod o+w ../lib", "everyone can write to"),
        ("touch gpueff.off", "switched off"),
        ("rm -r local", "local is missing"),
        ("rmdir shared/rejected", "rejected is missing"),
        ("chmod o+w shared/inbox", "and so forge records"),
        ("chown root shared/inbox", "belongs to root, and gpueff must write"),
        ("chmod u-w shared/live", "gpueff cannot write to"),
        ("chown root db", "gpueff cannot write to"),
    ],
)
def test_a_spoilt_file_and_its_cure(one, harm, cause):
    one.run(harm, cwd=one.prefix)
    Report(one).cure(cause)


def test_hooks_that_lag_behind_the_configuration_or_the_release(one):
    one.configure(hooks={"epilog": "/bin/true"})
    Report(one).cure('[hooks] epilog "", and it is now "/bin/true"')
    one.run("echo : >> hooks/prolog", cwd=one.prefix)
    Report(one).has("warning", "from another release")


def test_a_chained_program_that_is_missing(one):
    one.configure(hooks={"prolog": "/site/prolog.d/*"})
    set_up(one)
    Report(one).has("FAULT", "/site/prolog.d/*, is missing")


def test_an_installation_that_users_cannot_read(one):
    one.config.chmod(0o600)
    report = Report(one)
    one.config.chmod(0o644)
    report.has("FAULT", "cannot run gpueff as a hook does")


def test_wrong_settings(one):
    one.configure(mail={"smpt_host": "relay"}, recorder={"partitions": ["gup"]})
    report = Report(one)
    report.has("FAULT", "mail.smpt_host; did you mean mail.smtp_host?")
    report.has("FAULT", "lists gup, which slurm.conf does not have")


def test_js1_needs_a_newer_slurm(one):
    one.configure(comment={"format": "js1"})
    if slurm_version() < (23, 2):
        Report(one).has("FAULT", "needs Slurm 23.02")
    else:
        Report(one).has("ok", "may write comments")


@pytest.mark.parametrize("harm", ["modify user gpueff set adminlevel=none", "delete user gpueff"])
def test_an_account_that_may_not_write_comments(one, harm):
    one.run(f"sacctmgr -i {harm}")
    Report(one).cure("gpueff is not an Operator")


@pytest.mark.parametrize(("daemon", "cause"), [("slurmdbd", "sacctmgr"), ("slurmctld", "scontrol")])
def test_a_stopped_daemon(one, daemon, cause):
    one.stop(daemon)
    try:
        report = Report(one, "--timeout", "12")
    finally:
        one.start(daemon)
    report.has("FAULT", f"Slurm's {cause}")


def test_commands_that_a_hook_would_not_find(one):
    one.run(f"mkdir {one.root}/opt && ln -s $(command -v sacct) {one.root}/opt")
    one.configure(slurm={"bin_dir": None})
    report = Report(one, env={"PATH": f"{one.root}/opt:{one.env['PATH']}"})
    assert report.has("FAULT", "no PATH").lines == [f'bin_dir = "{one.root}/opt"']


def test_the_mail_relay_is_greeted_and_gets_no_mail(one):
    one.configure(mail=MAIL_SETTINGS)
    Report(one).has("ok", "relay 127.0.0.1:25 answers")
    assert one.mails() == []
    one.configure(mail={"smtp_port": 2526})
    Report(one).has("FAULT", "127.0.0.1:2526 cannot be used")
    one.configure(mail={"smtp_host": None})
    Report(one).has("ok", f"Mail goes out through {one.root}/bin/sendmail")
    one.configure(mail={"sendmail": "/no/sendmail"})
    Report(one).has("FAULT", "/no/sendmail cannot be run")
    one.configure(mail={"sendmail": None, "address_file": "/no/addresses.csv"})
    Report(one).has("FAULT", "/no/addresses.csv")


def test_a_database_in_memory_on_nfs_or_damaged(one):
    one.configure(paths={"database": "/run/db/gpueff.db"})
    set_up(one, "n1")
    Report(one).has("warning", "database is on tmpfs")
    # The lab cannot serve NFS, so only the table of mounts says so.
    table = (
        "mkdir /run/proc; mount --rbind /proc /run/proc; mount -t tmpfs proc /proc; "
        "ln -s /run/proc/self /proc/self; echo 'server:/ /run nfs4 rw 0 0' > /proc/mounts"
    )
    Report(one, before=table).has("FAULT", "database is on nfs4")
    one.run("echo not a database, but long enough > /run/db/gpueff.db", host="n1")
    Report(one).has("FAULT", "is damaged")


def test_the_one_machine_default_on_several_hosts(one):
    with edited(one.conf_path(), lambda text: f"{text}NodeName=far[1-2] State=FUTURE\n"):
        Report(one).has("warning", "set for one machine")


@pytest.mark.parametrize(
    ("kind", "built_for", "hooks", "level", "cause"),
    [
        ("optional", None, "hooks", "ok", "names the SPANK plugin"),
        ("optional", "21.08", "hooks", "FAULT", "built for Slurm 21.08"),
        ("required", None, "hooks", "FAULT", "is required"),
        ("optional", None, "local", "FAULT", "not given this installation's hooks"),
    ],
)
def test_the_spank_plugin_stands_in_for_the_hook_lines(one, kind, built_for, hooks, level, cause):
    plugin = one.root / "gpueff.so"
    mark = f"gpueff-spank built for Slurm {built_for or RELEASE(*slurm_version())}"
    source = f'const char mark[] = "{mark}";'
    one.run(["cc", "-shared", "-xc", "-", "-o", plugin], input=source)
    line = f"{kind} {plugin} hooks={one.prefix}/{hooks} # gpueff\n"
    with (
        edited(one.conf_path("plugstack.conf"), lambda _: line),
        edited(one.conf_path(), without("(Prolog|Epilog|TaskEpilog)")),
    ):
        Report(one).has(level, cause)
        plugin.unlink()
        one.configure(hooks={"prolog": "/bin/true"})
        report = Report(one)
    report.has("FAULT", "gpueff.so is missing")
    assert report.has("FAULT", "no longer runs").lines == ["Prolog=/bin/true"]


def test_submit_follows_a_job_to_its_comment(one):
    report = Report(one, "--submit", host="login", user="alice")
    report.has("ok", "ran on n1")
    assert "doctor --submit" not in report.text
    report.has("ok", "measured 1 GPU: NVIDIA A100")
    assert report.has("ok", "sacct has its comment").lines[0].startswith("gpueff1 ")
    one.settle()


def test_submit_on_a_slice_without_utilization_finds_no_fault(make_lab):
    lab = make_lab(Site([mig_node("m1")], {"mig": "Nodes=m1"}))
    report = Report(lab, "--submit", host="admin")
    report.has("ok", "measured 1 GPU: NVIDIA A100 80GB PCIe MIG")  # Without a process, it is idle.
    report.has("ok", "sacct has its comment")


def test_submit_says_why_a_job_was_not_measured_until_one_is(one):
    with contextlib.ExitStack() as stack:
        stack.callback(one.machine("n1").fail_init(9).stop)
        report = Report(one, "--submit", host="admin")
    report.has("FAULT", "was not measured: the NVIDIA driver is not loaded")
    one.settle()
    Report(one).has("FAULT", "unmeasured on 1 node")
    one.comment(one.sbatch("sleep 3", "-p", "gpu", "--gres=gpu:1"))
    Report(one).has("ok", "Every node sent a record")


def test_submit_that_is_refused_or_stays_in_the_queue(one):
    Report(one, "--submit", "--", "-p", "none").has("FAULT", "Invalid partition")
    report = Report(one, "--submit", "--queue-timeout", "2", "--", "--hold")
    report.has("warning", "did not start in 2 s")
    assert one.run("squeue -h").stdout == ""


def test_each_host_of_a_cluster_knows_its_role(cluster):
    Report(cluster, host="admin").has("warning", "The collector has not run yet")
    roles = {host: Report(cluster, host=host) for host in ("admin", "n1", "c1", "login")}
    assert [report.code for report in roles.values()] == [0] * 4
    assert "(slurmctld's host, the collector's host)" in roles["admin"].text
    assert "(compute node n1)" in roles["n1"].text
    assert "(a login node)" in roles["login"].text
    assert [host for host, report in roles.items() if "NVML" in report.text] == ["n1"]


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("read-only", "is mounted read-only"),
        ("full", "is full"),
        ("missing", "inbox is missing"),
        ("hanging", "The shared directory did not answer in 5 s"),
    ],
)
def test_a_shared_directory_that_fails(cluster, how, cause):
    with cluster.remount(cluster.shared, how, "n1"):
        Report(cluster, "--timeout", "5" if how == "hanging" else "60").has("FAULT", cause)


def test_a_line_for_slurm_conf_comes_with_the_risk_to_other_nodes(cluster):
    with edited(cluster.conf_path(), without("Prolog")):
        Report(cluster, host="admin").has("FAULT", "First run setup on every compute node")


def test_a_node_is_not_told_to_make_the_shared_directory_itself(cluster):
    with cluster.remount(cluster.shared, "missing", "n1"):
        entry = Report(cluster).has("FAULT", "on the collector's host")
    assert "--no-database" not in entry.words


@pytest.mark.parametrize(
    ("change", "cause"),
    [("s/:61003:61003:/:61009:61003:/", "has uid 61009"), ("/^gpueff:/d", "does not exist here")],
)
def test_an_account_that_differs_between_hosts(cluster, change, cause):
    own_users = f"sed '{change}' /etc/passwd > /run/passwd; mount --bind /run/passwd /etc/passwd"
    (line,) = Report(cluster, before=own_users).has("FAULT", cause).lines
    assert line.endswith("--uid 61003 gpueff")


def test_records_that_wait_on_a_node_and_then_for_the_collector(cluster):
    with cluster.remount(cluster.shared, "read-only", "n1"):
        job = cluster.sbatch("sleep 3", "-p", "gpu", "--gres=gpu:1")
        cluster.wait(job)
        cluster.settle()
    cluster.run("touch -d '1 hour ago' /var/lib/gpueff/local/n1/outbox/*", host="n1")
    Report(cluster).cure("n1 has not shipped")
    cluster.run(f"touch -d '1 hour ago' {cluster.shared}/inbox/*")
    Report(cluster, host="admin").has("FAULT", "has left 1 record for over ten minutes")
    cluster.run(f"echo junk > {cluster.shared}/inbox/junk")
    cluster.gpueff("collect", user="root")
    Report(cluster, host="admin").has("warning", "set aside 1 file")
    long_ago = f'"time":{time.time() - 7200}'
    with edited(cluster.shared / "collector.json", lambda t: re.sub(r'"time":[\d.]+', long_ago, t)):
        Report(cluster, host="login").has("FAULT", "last ran 2 hours ago")


def test_a_pass_that_failed(cluster):
    cluster.run("sacctmgr -i modify user gpueff set adminlevel=none")
    cluster.wait(cluster.sbatch("sleep 3", "-p", "gpu", "--gres=gpu:1"))
    cluster.settle()
    cluster.gpueff("collect", user="root", check=False)
    cluster.run("sacctmgr -i modify user gpueff set adminlevel=operator")
    Report(cluster, host="admin").cure("last pass failed: Slurm did not take")


def test_a_node_whose_jobs_lack_records(cluster):
    cluster.configure(collector={"node_wait_s": 0, "site_interval_s": 0})
    cluster.wait(cluster.sbatch("sleep 3", "-p", "gpu", "--gres=gpu:1"))
    cluster.settle()
    (cluster.prefix / "gpueff.off").touch()
    report = Report(cluster, "--submit", "--timeout", "8", host="admin")
    (cluster.prefix / "gpueff.off").unlink()
    report.has("FAULT", "No final record of the job came from n1")
    cluster.gpueff("collect", user="root")
    (line,) = Report(cluster, host="admin").has("FAULT", "unmeasured on 1 node").lines
    assert re.fullmatch(r"n1, job \d+: no record came", line)
    cluster.wait(cluster.sbatch("sleep 3", "-p", "gpu", "--gres=gpu:1"))
    cluster.settle()
    cluster.gpueff("collect", user="root")
    Report(cluster, host="admin").has("ok", "Every node sent a record")


@pytest.mark.skipif("slurm_version() >= (26, 5)", reason="it never says that jobs are public")
def test_private_data_against_an_open_directory(make_lab):
    odd = Node("x1", "gpu:quux:2", started=False)
    lab = make_lab(Site([a100_node("n1"), odd], {"gpu": "Nodes=n1,x1"}))
    report = Report(lab)
    report.has("ok", "Users can read each other's runs")
    assert report.has("warning", "quux on x1 is not recognised").lines[0] == '[site.gpus."quux"]'
    lab.edit_slurm_conf(["PrivateData=jobs"])
    Report(lab).cure("PrivateData=jobs, but users can still read")
    Report(lab).has("ok", "only their own runs")
