"""Installed outside the checkout, gpueff brings its stubs, defaults, data and templates along."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from gpueff import __version__
from tests.rigs.lab import Site, a100_node
from tests.rigs.lab.helpers import finished, held_job, release, wait_measured
from tests.rigs.lab.install import LIBRARIES, copy_source, pip_install, site_packages


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return copy_source(tmp_path_factory.mktemp("source"))


def from_wheel(source, tmp_path):
    # By way of the source distribution, as a release is built.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    return wheel


def from_git(source, _tmp_path):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for words in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "Test")):
        run("git", *words, cwd=source)
    return f"git+file://{source}"


@pytest.mark.parametrize("build", [from_wheel, from_git])
def test_an_installed_copy_works(build, source, tmp_path):
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    # The libraries of the running environment, but not its editable link to the checkout.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    install = ("install", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed")
    run(venv / "bin/python", "-m", "pip", *install, build(source, tmp_path), cwd=tmp_path)
    added = {path.name for path in packages.iterdir()} - {"libraries.pth"}
    assert added == {"gpueff", f"gpueff-{__version__}.dist-info"}
    bare = {"cwd": tmp_path, "env": {"LC_ALL": "C.UTF-8"}}
    run(venv / "bin/gpueff", "demo", "--html", "job.html", **bare)
    assert "#SBATCH" in (tmp_path / "job.html").read_text()
    run(venv / "bin/gpueff", "demo", "--site-report", "--html", "site.html", **bare)
    assert "Subject:" in run(venv / "bin/gpueff", "demo", **bare)
    assert f"Prolog={tmp_path}/p/hooks/prolog" in run(
        venv / "bin/gpueff", "setup", "--prefix", "p", **bare
    )
    assert "#interval_s" in (tmp_path / "p/gpueff.toml").read_text()
    assert str(venv) in (tmp_path / "p/hooks/prolog").read_text()
    assert os.access(tmp_path / "p/hooks/mailprog", os.X_OK)
    assert __version__ in run(venv / "bin/python", "-m", "gpueff", "--version", **bare)


def editable(source, _tmp_path):
    return f"--editable={source}"


@pytest.fixture(scope="module")
def lab(open_lab):
    nodes, settings = [a100_node("n1")], {"recorder": {"interval_s": 1}}
    with open_lab(Site(nodes, {"gpu": "Nodes=n1"}, settings=settings)) as lab:
        # An editable install needs this library before the lab's .pth file is read.
        (site_packages(lab.root) / "editables").symlink_to(LIBRARIES / "editables")
        shutil.rmtree(site_packages(lab.root) / "gpueff")
        yield lab


@pytest.mark.parametrize("build", [from_wheel, from_git, editable])
def test_a_job_is_recorded_and_reported_beside_a_users_own_reports_package(lab, build):
    home = lab.root / build.__name__
    pip_install(lab, build(copy_source(home / "source"), home))
    lab.gpueff("setup", "--prefix", lab.prefix, user="root")
    own = "mkdir -p reports; echo 'print(\"her own\")' > reports/__init__.py"
    lab.run(own, "alice")

    wait_measured(lab, job := held_job(lab, "--gres=gpu:1"))
    release(lab, job)
    ((gpu,),) = (run["gpus"] for run in finished(lab, job))
    assert gpu["mem_peak_mib"] == 4096
    assert "GPU Efficiency" in lab.output(job)
    assert "GPU Efficiency" in lab.gpueff(job).stdout

    # `-m` and PYTHONPATH each put her folder before gpueff's own modules.
    for gpueff in (["gpueff"], [lab.python, "-m", "gpueff"]):
        command = [*gpueff, "run", "--", lab.python, "-c", "import reports"]
        assert lab.run(command, "alice", "n1", {"PYTHONPATH": "."}).stdout == "her own\n"
    stranger = lab.run([lab.python, "-I", "-c", "import reports"], "alice", check=False)
    assert "No module named 'reports'" in stranger.stderr
    lab.settle()
