"""Installed outside the checkout, gpueff brings its stubs, defaults, data and templates along."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """What a clone would hold, also where the checkout has no .git."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("gpueff", "slurm_hooks", "reports", "etc"):
        skip = shutil.ignore_patterns("__pycache__")
        shutil.copytree(CHECKOUT / name, copy / name, symlinks=True, ignore=skip)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, copy)
    return copy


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
