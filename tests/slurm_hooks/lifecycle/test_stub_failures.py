"""The Prolog's and Epilog's stubs when they cannot run gpueff."""

import os
import shlex
import subprocess
import sys

import pytest

from gpueff.spool.local import hook_failure_path

JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0", "SLURMD_NODENAME": "n1"}


def gpueff(*words):
    done = subprocess.run([sys.executable, "-m", "gpueff", *words], capture_output=True, text=True)
    return " ".join(done.stdout.split())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    absent = f"[slurm]\nbin_dir = '{prefix}/absent'\nconf = '{prefix}/absent/slurm.conf'\n"
    (prefix / "gpueff.toml").write_text(f"{absent}[hooks]\ndeadline_s = 2\n")
    gpueff("setup", "--prefix", prefix, "--no-database")
    (prefix / "local/n1/jobs/7").mkdir(parents=True)
    return prefix


@pytest.fixture
def note(prefix):
    path = prefix / hook_failure_path(str(prefix / "local"))
    yield path
    path.unlink(missing_ok=True)


def run_stub(prefix, name, python_script):
    """Runs the stub with a Python that is this script, or for None is missing."""
    python, stub = prefix / "python", prefix / "stub"
    python.unlink(missing_ok=True)
    if python_script:
        python.write_text(f"#!/bin/sh\n{python_script}\n")
        python.chmod(0o755)
    text = (prefix / "hooks" / name).read_text()
    stub.write_text(text.replace(f"={shlex.quote(sys.executable)}\n", f"={python}\n"))
    done = subprocess.run(["sh", stub], env=JOB, capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize("name", ["prolog", "epilog"])
@pytest.mark.parametrize(
    ("python", "cause"),
    [
        (None, "cannot start"),
        (f'exec {shlex.quote(sys.executable)} -S "$@"', "cannot load gpueff"),
        ("kill -SEGV $$", "(status 139)"),
        ("exec sleep 60", "took over 1.5 s"),
    ],
    ids=["no Python", "no package", "crash", "endless"],
)
def test_only_the_last_failure_is_kept_as_one_line(prefix, note, name, python, cause):
    note.write_text("an earlier failure\n")
    run_stub(prefix, name, python)
    (line,) = note.read_text().splitlines()
    assert line.startswith(f"the {name} of job 7 ")
    assert cause in line


def test_a_hook_that_works_leaves_no_line(prefix, note):
    run_stub(prefix, "prolog", "true")
    assert not note.exists()


def test_a_line_that_cannot_be_written_holds_up_no_hook(prefix, note):
    os.mkfifo(note)
    run_stub(prefix, "prolog", None)
    assert note.is_fifo()


def test_doctor_shows_the_line(prefix, note):
    run_stub(prefix, "prolog", None)
    said = gpueff("doctor", "--config", prefix / "gpueff.toml")
    assert f"the prolog of job 7 cannot start {prefix}/python" in said
