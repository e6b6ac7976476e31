"""Comments reach every user through Slurm's transactions, so a closed site gets none unasked."""

import shutil

import pytest

from tests.rigs.lab import Site, a100_node
from tests.rigs.lab.helpers import collected
from tests.rigs.lab.install import write_program

SITE = Site(
    [a100_node("n1")],
    {"gpu": "Nodes=n1"},
    several_hosts=True,
    slurmdbd_conf=["PrivateData=jobs"],
    settings={"recorder": {"interval_s": 0.5}},
)
# As in 26.05, the client's own settings stand where slurmdbd's would.
ECHO = """#!/bin/sh
[ "$*" = "show config" ] || exec {real} "$@"
printf 'PrivateData = none\\nStorageType = accounting_storage/slurmdbd\\n'
"""


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        yield lab


def stored_job(lab):
    job = lab.sbatch("gpu-load --util 50 --seconds 1", "--gres=gpu:1")
    lab.wait(job)
    lab.settle()
    return job


def comment(lab, job):
    return lab.sacct(job, "AdminComment")[0]["AdminComment"]


def words(done):
    return " ".join(done.stdout.split())


def hide_the_setting(lab):
    folder = lab.root / "hiding"
    if not folder.exists():
        real = lab.run("command -v sacctmgr").stdout.strip()
        folder.mkdir()
        for name in ("sacct", "scontrol", "squeue", "sinfo"):
            (folder / name).symlink_to(real.replace("sacctmgr", name))
        write_program(folder / "sacctmgr", ECHO.format(real=real))
    lab.configure(slurm={"bin_dir": folder})
    (lab.shared / "privacy.json").unlink(missing_ok=True)


def test_no_comment_is_written_until_the_admin_asks(lab):
    assert "so no comments are written" in " ".join(lab.setup_output.split())
    job = stored_job(lab)
    collected(lab, job)
    assert comment(lab, job) == ""
    assert "gpueff1" not in lab.run("sacctmgr -P list transactions", "bob", "login").stdout
    assert "so no comments are written" in words(lab.gpueff("doctor", user="root", check=False))

    (archived,) = lab.shared.glob(f"archive/*/*/{job}-*")
    shutil.copyfile(archived, plain := archived.with_suffix(".new"))  # As where there are no ACLs.
    plain.chmod(0o600)
    plain.replace(archived)
    assert "has no ACLs" in words(lab.gpueff(job))
    (run,) = lab.runs(job)
    assert (run["status"], run["coverage_pct"]) == ("not-available", None)
    assert "has no ACLs" in run["why_no_figures"]

    lab.configure(comment={"format": "text"})
    collected(lab, asked := stored_job(lab))
    assert comment(lab, asked).startswith("gpueff1 ")
    assert "any user can read every comment" in words(
        lab.gpueff("doctor", user="root", check=False)
    )


def test_where_slurm_hides_the_setting_comments_wait_until_root_has_found_out(lab):
    hide_the_setting(lab)
    job = stored_job(lab)
    lab.wait_for(lambda: "1 comment due" in lab.gpueff("collect", user="gpueff").stdout)
    assert comment(lab, job) == ""
    assert "does not tell whether" in words(lab.gpueff("doctor", user="gpueff", check=False))
    setup = ("setup", "--prefix", lab.prefix)
    assert "so no comments are written" in words(lab.gpueff(*setup, user="root"))

    conf = lab.conf_path("slurmdbd.conf")
    conf.write_text(conf.read_text().replace("PrivateData=jobs", ""))
    lab.stop("slurmdbd")
    lab.start("slurmdbd")
    assert "no comments" not in words(lab.gpueff(*setup, user="root"))
    lab.gpueff("collect", user="gpueff")
    assert comment(lab, job).startswith("gpueff1 ")
