"""pyslurm's tests, in a lab on a Slurm release that pyslurm is published for."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.rigs.lab.install import CHECKOUT
from tests.rigs.matrix.tree import CACHE, REQUIREMENTS

RELEASE = "25.11"
TESTS = "tests/end_to_end/test_accounting_backends.py"


def release_at(prefix):
    """Such as "25.11", from the headers under the prefix; None without them."""
    header = prefix / "include/slurm/slurm_version.h"
    found = header.exists() and re.search(r"SLURM_VERSION_NUMBER 0x(..)(..)", header.read_text())
    return f"{int(found[1], 16)}.{int(found[2], 16):02}" if found else None


def find_slurm(release):
    """The prefix under which that release is installed, or None."""
    chosen = os.environ.get("GPUEFF_LAB_SLURM_PREFIX")
    usual = [*sorted(Path("/opt").glob("slurm*")), Path("/usr/local")]
    prefixes = [Path(chosen), *usual] if chosen else usual
    return next((prefix for prefix in prefixes if release_at(prefix) == release), None)


def prepare(release, prefix):
    """A Python with the project's libraries, and with pyslurm built against that Slurm."""
    venv = CACHE / f"pyslurm-{release}"
    python, stamp = venv / "bin/python", venv / "prepared"
    wanted = f"{prefix}\n{REQUIREMENTS.read_text()}"
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        # Without optimisation, Cython's output compiles several times as fast.
        build = {"SLURM_INCLUDE_DIR": f"{prefix}/include", "SLURM_LIB_DIR": f"{prefix}/lib"}
        env = {**os.environ, **build, "CFLAGS": "-O0 -g0"}
        install = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, "--requirement", REQUIREMENTS], check=True)
        # A cached wheel may be linked to another prefix.
        subprocess.run([*install, "--no-cache-dir", f"pyslurm=={release}.*"], env=env, check=True)
        stamp.write_text(wanted)
    return python


def run_tests(release, options, log):
    """Returns the exit status of pytest, which is given the options and writes to the log."""
    prefix = find_slurm(release)
    if prefix is None:
        print(f"no Slurm {release} was found; name its prefix in GPUEFF_LAB_SLURM_PREFIX", file=log)
        return 1
    pytest = [prepare(release, prefix), "-m", "pytest", "-rs", *options, TESTS]
    # With CI set, a lab that cannot run is a failure.
    env = {**os.environ, "GPUEFF_LAB_SLURM_PREFIX": str(prefix), "CI": "1"}
    return subprocess.run(pytest, cwd=CHECKOUT, env=env, stdout=log, stderr=log).returncode
