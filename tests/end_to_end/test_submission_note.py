"""cli_filter.lua in the real sbatch, and doctor's checks of it."""

import re

import pytest

from tests.rigs.lab import Site
from tests.rigs.lab.site import SLICE_TYPE, a100_node, mig_node
from tests.rigs.submission import patient, wasteful_script

pytestmark = pytest.mark.lab

SITE = Site(
    nodes=[a100_node("n1"), mig_node("m1")],
    partitions={"gpu": "Nodes=n1", "mig": "Nodes=m1"},
    several_hosts=True,
    hooks=False,
    settings={"service": {"access": "closed"}},
)
SITES_OWN = """
function slurm_cli_setup_defaults(options) return slurm.SUCCESS end
function slurm_cli_post_submit() return slurm.SUCCESS end
function slurm_cli_pre_submit(options)
    if options.comment == "refuse" then return slurm.ERROR end
    options.comment = "seen"
    return slurm.SUCCESS
end
"""


@pytest.fixture(scope="module")
def plugged_lab(open_lab):
    with open_lab(SITE) as lab:
        with lab.conf_path().open("a") as conf:  # Only the commands need to read it.
            conf.write(re.search(r"^#(CliFilterPlugins=.*\n)", lab.setup_output, re.M)[1])
        yield lab


@pytest.fixture
def lab(plugged_lab):
    lab = plugged_lab
    lab.gpueff("setup", "--prefix", lab.prefix, "--no-database", user="root", host="login")
    lab.run(re.search(r"^ +(install -m .*)", lab.setup_output, re.M)[1])
    for path in (own_filter(lab), lab.conf_path("cli_filter.lua")):
        path.write_text(patient(path.read_text()))
    return lab


def own_filter(lab):
    return lab.prefix / "hooks" / "cli_filter.lua"


def said(lab, *words, user="alice", **options):
    """What sbatch prints on standard error for a job that it takes."""
    done = lab.run(["sbatch", "--parsable", "--hold", *words], user, **options)
    assert re.fullmatch(r"\d+(;lab)?\n", done.stdout)
    return done.stderr


def doctors_words(lab):
    done = lab.gpueff("doctor", user="root", host="login", check=False)
    return " ".join(done.stdout.split())


def test_only_the_owners_unchanged_request_gets_the_note_and_only_once(lab):
    script = wasteful_script(lab, "train.sh")
    assert said(lab, script, user="bob") == ""
    assert said(lab, script, env={"GPUEFF_QUIET": "1"}) == ""
    assert said(lab, "-p", "mig", f"--gres=gpu:{SLICE_TYPE}:1", script) == ""
    assert said(lab, "--gres=gpu:a100:2", script) == ""
    assert said(lab, "-p", "gpu", "--gres=gpu:a100:1", "--wrap", "true") == ""
    assert lab.run(["sbatch", "-Q", "--hold", script], "alice").stderr == ""
    assert said(lab, "-M", "lab", "--time=5", "./train.sh", "--seed", "3").splitlines() == [
        "gpueff: For recent runs of train.sh, a smaller GPU would do: "
        "a 1g.10gb slice of an A100 80GB (9.5 GiB).",
        f"gpueff: Next time, use --partition=mig --gres=gpu:{SLICE_TYPE}:1 --time=12:00:00",
        "gpueff: To change the script, run: gpueff fix ./train.sh",
    ]
    assert said(lab, "train.sh") == ""


def test_submissions_side_by_side_share_one_note(lab):
    wasteful_script(lab, "it's a $loop.sh")
    done = lab.run("seq 12 | xargs -P 4 -n 1 sbatch --hold it*loop.sh", "alice")
    assert done.stdout.count("Submitted batch job") == 12
    assert len(done.stderr.splitlines()) == 3
    assert done.stderr.endswith("gpueff fix 'it'\\''s a $loop.sh'\n")


def test_a_hanging_mount_stops_no_job(lab):
    script = wasteful_script(lab, "hang.sh")
    lab.gpueff("setup", "--prefix", lab.prefix, "--no-database", user="root", host="login")
    lab.conf_path("cli_filter.lua").write_text(own_filter(lab).read_text())
    with lab.remount(lab.shared, "hanging", "login"):
        assert said(lab, script) == ""


def test_the_sites_own_filter_comes_first_and_outlasts_ours(lab):
    script, path = wasteful_script(lab, "site.sh"), lab.conf_path("cli_filter.lua")
    path.write_text(SITES_OWN)
    path.write_text(SITES_OWN + re.search(r"pcall\(.*?\)", doctors_words(lab))[0])
    assert "sbatch loads gpueff's filter" in doctors_words(lab)
    refused = lab.run(["sbatch", "--comment=refuse", script], "alice", check=False)
    assert refused.returncode
    assert "gpueff" not in refused.stderr
    assert "gpueff fix site.sh" in said(lab, "-J", "both", script)
    assert lab.run(["squeue", "-h", "-n", "both", "-o", "%k"]).stdout == "seen\n"
    own_filter(lab).unlink()
    assert said(lab, wasteful_script(lab, "gone.sh")) == ""


def test_doctor_names_a_filter_that_is_old_broken_or_missing(lab):
    path = lab.conf_path("cli_filter.lua")
    path.write_text(path.read_text().replace('local edition = "', 'local edition = "0'))
    assert "warning gpueff's filter is from another release" in doctors_words(lab)
    path.write_text("function (")
    assert "FAULT Slurm cannot load /etc/slurm/cli_filter.lua." in doctors_words(lab)
    path.unlink()
    assert "FAULT /etc/slurm/cli_filter.lua is missing." in doctors_words(lab)
