"""Setup beside what a site has, with the printed lines pasted into a real slurm.conf."""

import re

import pytest

from tests.rigs.lab import Site, a100_node, slurm_version
from tests.rigs.lab.install import write_program
from tests.rigs.lab.lab import HOOK_LINE
from tests.rigs.lab.slurm_conf import with_lines

GPU_JOB = ("gpu-load --util 50 --seconds 3", "--gres=gpu:1")


def bare_site(**changes):
    return Site([a100_node("n1")], {"gpu": "Nodes=n1"}, setup=False, **changes)


def set_up(lab, prefix=None, user="root", **options):
    return lab.gpueff("setup", "--prefix", prefix or lab.prefix, user=user, **options)


@pytest.fixture(scope="module")
def bare(open_lab):
    with open_lab(bare_site(service_account=True)) as lab:
        yield lab


def test_the_sites_hooks_run_as_before_and_around_ours(make_lab):
    lab = make_lab(bare_site())
    site, log = lab.root / "site", lab.root / "tmp" / "hooks.log"
    log.touch()
    log.chmod(0o666)
    recording = f"$([ ! -d {lab.prefix}/local/n1/jobs/$SLURM_JOB_ID ]; echo $?)"
    note = f'#!/bin/sh\necho "$SLURM_JOB_ID ${{0##*/}} {recording}" >> {log}\n'
    (site / "prolog.d").mkdir(parents=True)
    write_program(site / "prolog.d/10-p", note)
    write_program(site / "prolog.d/20-p", f"{note}! [ -e {site}/fail ]")
    write_program(site / "epilog", note)
    write_program(site / "task", f"{note}echo the site says goodbye >&2")
    write_program(site / "mail", f'#!/bin/sh\n{{ printf "<%s>" "$@"; cat; }} > {log}.$SLURM_JOB_ID')
    own = {"Prolog": "prolog.d/*", "Epilog": "epilog", "TaskEpilog": "task", "MailProg": "mail"}
    lab.edit_slurm_conf([*(f"{k}={site}/{v}" for k, v in own.items()), "PrologFlags=Serial"])

    def calls(job):
        return [
            line[len(job) + 1 :] for line in log.read_text().splitlines() if line.split()[0] == job
        ]

    lab.wait(plain := lab.sbatch("true"))
    assert calls(plain) == ["20-p 0", "10-p 0", "task 0", "epilog 0"]
    before = lab.conf_path().read_text()
    output = set_up(lab).stdout
    assert lab.conf_path().read_text() == before
    lab.edit_slurm_conf([*HOOK_LINE.findall(output), *re.findall("(?m)^#(MailProg=.*)", output)])
    assert "PrologFlags=Alloc,Serial" in lab.conf_path().read_text()

    job = lab.sbatch(*GPU_JOB, "--mail-type=END")
    assert lab.comment(job).startswith("gpueff1 ")
    lab.wait(job)
    assert calls(job) == ["20-p 0", "10-p 0", "task 1", "epilog 0"]
    assert re.search("the site says goodbye.*GPU Efficiency", lab.output(job), re.S)
    mail = log.with_name(f"hooks.log.{job}")
    text = lab.wait_for(lambda: mail.exists() and "GPU" in (t := mail.read_text()) and t)
    assert re.match(rf"<-s><Slurm Job_id={job} [^>]*><alice>", text)
    assert lab.gpueff("doctor", user="root", host="n1").returncode == 0

    (site / "fail").touch()
    failing = lab.sbatch(*GPU_JOB)
    assert "n1" in lab.wait_for(lab.drained_nodes)
    assert calls(failing)[0] == "20-p 0"
    assert "10-p 0" not in calls(failing)


def test_reconfiguring_is_enough_to_start(make_lab):
    lab = make_lab(bare_site(slurm_conf=["PrologFlags=Serial"]))
    lines = HOOK_LINE.findall(set_up(lab).stdout)
    lab.conf_path().write_text(with_lines(lab.conf_path().read_text(), lines))
    lab.run("scontrol reconfigure")

    without_step = [
        "salloc",
        "--gres=gpu:1",
        "sh",
        "-c",
        f"ls -d {lab.prefix}/local/n1/jobs/$SLURM_JOB_ID",
    ]
    lab.wait_for(lambda: lab.run(without_step, "alice", check=False).returncode == 0)
    lab.wait(job := lab.sbatch(*GPU_JOB))
    assert "GPU Efficiency" in lab.output(job)


def test_a_collector_with_an_account_of_its_own(make_lab):
    lab = make_lab(
        bare_site(several_hosts=True, settings={"service": {"collector_account": "bob"}})
    )
    output = set_up(lab).stdout
    lab.gpueff("setup", "--prefix", lab.prefix, "--no-database", user="root", host="n1")
    lab.edit_slurm_conf(HOOK_LINE.findall(output))
    assert "bob cannot write" in lab.gpueff("doctor", user="root", check=False).stdout
    lab.run(["usermod", "-aG", "gpueff", "bob"])
    lab.run(re.search("sacctmgr .*", output)[0])
    lab.wait(job := lab.sbatch(*GPU_JOB))
    lab.settle()
    lab.gpueff("collect", user="root")
    assert lab.comment(job).startswith("gpueff1 ")
    for host in ("admin", "n1"):
        lab.gpueff("doctor", user="root", host=host)
        lab.gpueff("setup", "--check", "--prefix", lab.prefix, user="root", host=host)


def test_a_configless_cluster(make_lab):
    lab = make_lab(bare_site(configless=True))
    output = set_up(lab).stdout
    lines = dict(line.split("=") for line in HOOK_LINE.findall(output))
    shipped = dict(re.findall(r"(?m)^#(\w+)=(gpueff-.*)", output))
    assert ("Prolog" in shipped) == (slurm_version() >= (23, 11))
    for link in re.findall(r"(?m)^ +(ln -s .*)", output):
        lab.run(link, host="admin")
    lab.edit_slurm_conf([f"{key}={value}" for key, value in (lines | shipped).items()])
    job = lab.sbatch(*GPU_JOB)
    assert lab.comment(job).startswith("gpueff1 ")
    assert "GPU Efficiency" in lab.output(job)
    lab.settle()
    for host in ("admin", "n1"):
        lab.gpueff("doctor", user="root", host=host)
    if shipped:
        with lab.remount(lab.prefix, "missing", "n1"):
            lab.wait(job := lab.sbatch(*GPU_JOB))
        assert (lab.sacct(job, "State"), lab.drained_nodes()) == ([{"State": "COMPLETED"}], {})


def test_the_sacctmgr_line_makes_the_account_an_operator(bare):
    for harm in ("delete user gpueff", "modify user gpueff set adminlevel=none"):
        bare.run(f"sacctmgr -i {harm}")
        (line,) = re.findall("sacctmgr .*", set_up(bare).stdout)
        bare.run(line)
        assert bare.run("sacctmgr -nP show user gpueff format=admin").stdout == "Operator\n"
    assert "sacctmgr" not in set_up(bare).stdout


def test_an_ordinary_user_can_set_up_a_prefix_of_their_own_and_no_other(bare):
    output = set_up(bare, bare.home("alice") / "try", "alice").stdout
    assert len(HOOK_LINE.findall(output)) == 4
    assert "belongs to uid 61001" in " ".join(output.split())
    refused = set_up(bare, "/opt/gpueff", "alice", check=False)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "run setup as root" in refused.stderr


def test_code_that_others_can_change_is_warned_of_before_the_lines(bare):
    assert "Warning" not in set_up(bare).stdout
    bare.run("chmod o+w lib", cwd=bare.root)
    words = " ".join(set_up(bare).stdout.split())
    bare.run("chmod o-w lib", cwd=bare.root)
    assert f"unsafe while everyone can write to {bare.root}/lib" in words.partition("Prolog=")[0]


def test_without_a_prefix_it_uses_the_systems_places(bare):
    output = bare.gpueff("setup", user="root", env={"GPUEFF_CONFIG": None}).stdout
    assert "Prolog=/etc/gpueff/hooks/prolog" in HOOK_LINE.findall(output)
    assert "--config" not in output
    owners = bare.run("stat -Lc %U . gpueff.db shared/inbox", host="admin", cwd="/var/lib/gpueff")
    assert owners.stdout.split() == ["root", "gpueff", "gpueff"]
    settings = '[paths]\ndatabase = "/run/db/runs.db"'
    bare.run("cat > /etc/gpueff/gpueff.toml", input=settings)
    bare.gpueff("setup", user="root", host="n1", env={"GPUEFF_CONFIG": None})
    assert bare.run("realpath /var/lib/gpueff/gpueff.db", host="n1").stdout == "/run/db/runs.db\n"


@pytest.mark.parametrize(("key", "name"), [("shared_dir", ""), ("database", "/gpueff.db")])
def test_a_directory_with_other_files_is_not_given_to_the_account(bare, key, name):
    prefix, common = bare.root / key, bare.root / f"common-{key}"
    for folder in (prefix, common):
        folder.mkdir()
    (common / "precious").touch()
    (prefix / "gpueff.toml").write_text(f'[paths]\n{key} = "{common}{name}"')
    assert "needs a directory of its own" in set_up(bare, prefix, check=False).stderr
    assert common.owner() == (common / "precious").owner() == "root"


def test_comments_stay_off_where_accounting_has_jobstats_own(bare):
    bare.wait(job := bare.sbatch("true"))
    bare.run(f"sacctmgr -i modify job where jobid={job} set AdminComment=JS1:Short")
    prefix = bare.root / "beside-jobstats"
    bare.wait_for(lambda: "Jobstats" in set_up(bare, prefix).stdout)
    assert '\nformat = "off"\n' in (prefix / "gpueff.toml").read_text()
