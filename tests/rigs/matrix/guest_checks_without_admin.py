"""`gpueff record` and `gpueff run` under cgroups, on a site that has installed nothing."""

from pathlib import Path

import pytest

from tests.rigs.lab import Site, a100_node
from tests.rigs.lab.fixtures import RUNNING
from tests.rigs.matrix.guest_lab import CGROUP_PLUGINS, CONSTRAINTS, GuestLab

pytestmark = pytest.mark.lab

NODES = ("n1", "n2")
SITE = Site(
    [a100_node(name, cpus=4, memory_mib=1500) for name in NODES],
    {"gpu": "Nodes=n[1-2]"},
    slurm_conf=[*CGROUP_PLUGINS, "DefMemPerCPU=300", "KillWait=30"],
    cgroup_conf=CONSTRAINTS,
    setup=False,
)
# Each node's tasks hold an amount of their own, so a mix-up shows.
MEM_MIB = {"n1": 1000, "n2": 2000}
LOAD = """\
gpu-load --constrained --util 60 --mem-mib ${SLURMD_NODENAME#n}000 &
touch began-$SLURM_JOB_ID-$SLURM_PROCID
until [ -e end-$SLURM_JOB_ID ]; do sleep 2; done
kill $!
"""


@pytest.fixture(scope="module")
def guest(pytestconfig):
    """Bob holds each node's first GPU and keeps it busy, so no job's number 0 is the node's."""
    with GuestLab(SITE) as lab:
        pytestconfig.stash[RUNNING] = [lab]
        del lab.env["GPUEFF_CONFIG"]
        assert not any(lab.prefix.iterdir())
        (lab.home("alice") / "load").write_text(LOAD)
        lab.wait_running(lab.sbatch("sleep infinity", "-N2", "--gres=gpu:1", user="bob"))
        for machine in map(lab.machine, NODES):
            machine.load(machine.positions[0], 100, 70_000)
        yield lab


@pytest.fixture(autouse=True)
def _nothing_is_left(guest):
    yield
    guest.run("scancel -u alice")
    guest.wait_for(lambda: not guest.run("squeue -h -u alice").stdout)
    alice = guest.home("alice").stat().st_uid
    assert [process for process in guest.processes() if process.uid == alice] == []
    assert guest.drained_nodes() == {}


def let_work(guest, job, tasks, seconds=20):
    """Until all tasks have begun, and each node's GPUs have been read for that long."""
    home = guest.home("alice")
    guest.wait_for(
        lambda: len(list(home.glob(f"began-{job}-*"))) == tasks or not guest.states(job), "tasks"
    )
    assert guest.states(job) == ["RUNNING"], guest.output(job)
    for node in NODES:
        guest.wait_for(guest.machine(node).in_use, f"a recorder on {node}")
    guest.run(["sleep", seconds])


def end(guest, job):
    (guest.home("alice") / f"end-{job}").touch()
    guest.wait(job)


def assert_measured(guest, job, positions):
    """`positions` has each node's GPUs, as Slurm numbers them."""
    (run,) = guest.runs(job)
    expected = [
        (guest.machine(node).positions[position].uuid, MEM_MIB[node])
        for node, held in positions.items()
        for position in held
    ]
    assert sorted((gpu["uuid"], gpu["mem_peak_mib"]) for gpu in run["gpus"]) == sorted(expected)
    for gpu in run["gpus"]:
        assert 0 < gpu["util_pct"] <= 61


def ending(guest, job):
    (row,) = guest.sacct(job, "State,ExitCode,DerivedExitCode")
    return tuple(row.values())


def test_record_reaches_each_nodes_gpus_and_leaves_the_jobs_steps_alone(guest):
    job = guest.sbatch("set -e; gpueff record; srun sh load; wait; exit 3", "-N2", "--gres=gpu:2")
    let_work(guest, job, tasks=2)
    for process in guest.gpueff_processes():
        assert f"job_{job}/" in Path(f"/proc/{process.pid}/cgroup").read_text()
    end(guest, job)
    assert ending(guest, job) == ("FAILED", "3:0", "0:0")
    assert_measured(guest, job, {"n1": [1, 2], "n2": [1, 2]})


def test_record_sees_gpus_that_are_bound_to_tasks_and_outlasts_scancel(guest):
    job = guest.sbatch("gpueff record; srun sh load", "-N2", "-n3", "--gpus-per-task=1")
    let_work(guest, job, tasks=3)
    guest.run(["scancel", job], user="alice")
    guest.wait(job)
    steps = guest.sacct(job, "JobName,ExitCode", "--steps")
    assert {"JobName": "gpueff-watch", "ExitCode": "0:0"} in steps  # Not killed after KillWait.
    assert_measured(guest, job, {"n1": [1, 2], "n2": [1]})


def test_copies_of_run_with_a_gpu_each_make_one_run(guest):
    job = guest.sbatch("srun gpueff run -- sh load", "-N2", "-n3", "--gpus-per-task=1")
    let_work(guest, job, tasks=3)
    end(guest, job)
    assert ending(guest, job) == ("COMPLETED", "0:0", "0:0")
    assert_measured(guest, job, {"n1": [1, 2], "n2": [1]})


def test_run_around_srun_reaches_the_other_node(guest):
    job = guest.sbatch("gpueff run -- srun sh load", "-N2", "--gres=gpu:1")
    let_work(guest, job, tasks=2)
    end(guest, job)
    assert ending(guest, job) == ("COMPLETED", "0:0", "0:0")
    assert_measured(guest, job, {"n1": [1], "n2": [1]})
