"""Things that go wrong on a cluster. Each lasts for a `with` block; the soak uses them too."""

import contextlib
import os
import shutil
from pathlib import Path

from tests.rigs.lab import Site
from tests.rigs.lab.helpers import copy_database, recorders

LOCAL_DIR = "/var/lib/gpueff/local"
DATABASE = "/var/lib/gpueff/db/gpueff.db"
SITE = Site(
    several_hosts=True,
    # Slurm drains a node whose hook overruns this, so a node that stays up kept the 5 s deadline.
    slurm_conf=["PrologEpilogTimeout=6"],
    settings={
        "recorder": {"interval_s": 1, "job_check_s": 2},
        "shipper": {"retry_s": 2},
        "collector": {"node_wait_s": 600},
        "slurm": {"timeout_s": 3},
    },
)


def run_hook(lab, name, job, **more):
    """On n1, as slurmd would for a job of alice's."""
    env = {"SLURM_JOB_ID": job, "SLURMD_NODENAME": "n1", "SLURM_JOB_GPUS": "0", **more}
    env |= {"SLURM_JOB_UID": lab.run("id -u alice").stdout.strip(), "SLURM_CLUSTER_NAME": "lab"}
    return lab.run([lab.prefix / "hooks" / name], host="n1", env=env)


@contextlib.contextmanager
def recorder_killed(lab, node):
    for process in recorders(lab, node):
        lab.run(["kill", "-KILL", process.pid], host=None, check=False)
    yield


@contextlib.contextmanager
def slurmd_restarted(lab, node):
    lab.restart(node)
    yield


@contextlib.contextmanager
def slurmdbd_down(lab, _node):
    lab.stop("slurmdbd")
    try:
        yield
    finally:
        lab.start("slurmdbd")


def _scripted(make):
    @contextlib.contextmanager
    def fault(lab, node):
        scripted = make(lab.machine(node))
        try:
            yield
        finally:
            scripted.stop()

    return fault


nvml_init_failing = _scripted(lambda machine: machine.fail_init(18))
nvml_calls_failing = _scripted(lambda machine: machine.fail("nvmlDevice", 999))
nvml_hanging = _scripted(lambda machine: machine.hang(ignore_signals=True))


@contextlib.contextmanager
def _covered(lab, node, path, text):
    """On one node, another file lies over `path`."""
    cover = lab.root / "tmp" / f"cover-{node}-{os.urandom(4).hex()}"
    cover.write_text(text)
    cover.chmod(0o755)
    lab.run(["mount", "--bind", cover, path], host=node)
    try:
        yield
    finally:
        lab.run(["umount", "-l", path], host=node)


def module_replaced(lab, node, name, text):
    (path,) = lab.root.glob(f"lib/*/site-packages/gpueff/{name}")
    return _covered(lab, node, path, text)


def nvml_missing(lab, node):
    listed = lab.run("ldconfig -p | grep libnvidia-ml.so.1", host=node).stdout
    return _covered(lab, node, listed.split()[-1], "")


def python_broken(lab, node):
    return module_replaced(lab, node, "__init__.py", "this is no Python\n")


def python_hanging(lab, node):
    """As on a mount that hangs, a process that waits goes on once the fault is over."""
    text = "import time\nwhile 'hang' in open(__file__).read(): time.sleep(0.5)\n__version__ = ''\n"
    return module_replaced(lab, node, "__init__.py", text)


def configuration_broken(lab, node):
    return _covered(lab, node, lab.config, "[paths\n")


def local_disk_full(lab, node):
    return lab.remount(LOCAL_DIR, "full", node)


@contextlib.contextmanager
def epilog_late(lab, node, seconds=3):
    """The site's own Epilog takes this long, and gpueff's follows it."""
    hook, copy = lab.prefix / "hooks" / "epilog", lab.root / "tmp" / "gpueff-epilog"
    if not copy.exists():
        shutil.copy(hook, copy)
    with _covered(lab, node, hook, f"#!/bin/sh\n/bin/sleep {seconds}\nexec {copy}\n"):
        yield


@contextlib.contextmanager
def clock_skewed(lab, node, offset_s=20):
    """The lab's hosts share one clock, so it is each new Python on the node that is misled."""
    (libraries,) = lab.root.glob("lib/*/site-packages")
    if not (libraries / "skewed_clock.pth").exists():
        shutil.copy(Path(__file__).with_name("skewed_clock.py"), libraries)
        (libraries / "skewed_clock.pth").write_text("import skewed_clock\n")
    setting = lab.path("/run/clock-offset", node)
    setting.write_text(str(offset_s))
    try:
        yield
    finally:
        setting.unlink(missing_ok=True)


@contextlib.contextmanager
def diskless_reboot(lab, node):
    lab.crash(node)
    shutil.rmtree(lab.path(LOCAL_DIR, node), ignore_errors=True)
    lab.boot(node)
    yield


def _database_files(lab):
    return list(lab.path(DATABASE, "admin").parent.glob("gpueff.db*"))


@contextlib.contextmanager
def database_lost(lab, _node):
    for path in _database_files(lab):
        path.unlink()
    yield


@contextlib.contextmanager
def database_restored(lab, _node):
    """Root moves a backup from before the next pass into its place."""
    database, backup = lab.path(DATABASE, "admin"), lab.root / "tmp" / "backup.db"
    lab.gpueff("collect", user="root", check=False)
    copy_database(database, backup)
    yield
    lab.gpueff("collect", user="root", check=False)
    shutil.move(backup, database)


def _shared(how):
    return lambda lab, node: lab.remount(lab.shared, how, node)


shared_missing = _shared("missing")
shared_read_only = _shared("read-only")
shared_full = _shared("full")
shared_hanging = _shared("hanging")
