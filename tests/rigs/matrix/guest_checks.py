"""What only a node with systemd and cgroups can show. guest.py runs this in its guest."""

import json
import re
from pathlib import Path

import pytest

from tests.rigs.lab import Site, a100_node, slurm_version
from tests.rigs.lab.fixtures import RUNNING
from tests.rigs.matrix.guest_lab import CGROUP_PLUGINS, CONSTRAINTS, GuestLab

pytestmark = pytest.mark.lab

SITE = Site(
    [a100_node("n1", gres="gpu:a100:4,shard:16", cpus=2, memory_mib=1500)],
    {"gpu": "Nodes=n1"},
    slurm_conf=[*CGROUP_PLUGINS, "DefMemPerCPU=300"],
    cgroup_conf=CONSTRAINTS,
    # An emulated CPU takes seconds to start Python.
    settings={"hooks": {"deadline_s": 60}, "recorder": {"interval_s": 2}},
)
UNTIL_TOLD = "until [ -e end-$SLURM_JOB_ID ]; do sleep 1; done"


@pytest.fixture(scope="module")
def guest(pytestconfig):
    with GuestLab(SITE) as lab:
        pytestconfig.stash[RUNNING] = [lab]
        yield lab


@pytest.fixture(autouse=True)
def _node_is_left_clean(guest):
    yield
    guest.run("scancel -p gpu")
    guest.wait_for(lambda: not guest.run("squeue -h").stdout)
    guest.settle()
    guest.wait_for(
        lambda: not guest.run("systemctl list-units -a --no-legend 'gpueff-[rs]*'").stdout
    )
    assert guest.drained_nodes() == {}


def proc(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text()


def recorder_pid(guest, job):
    def found():
        return [p for p in guest.gpueff_processes() if re.search(rf"recorder .* {job}$", p.command)]

    let_record(guest, job, 0)  # Until then, a child that reads the configuration looks the same.
    return guest.wait_for(found, "the recorder")[0].pid


def snapshot(guest, job):
    paths = guest.prefix.rglob(f"snapshots/{job}.json")
    return next((json.loads(path.read_text()) for path in paths), {})


def let_record(guest, job, seconds):
    until_s = snapshot(guest, job).get("elapsed_s", 0) + seconds
    guest.wait_for(lambda: snapshot(guest, job).get("elapsed_s", 0) > until_s, "readings")


def end(guest, job):
    """Ends a job that waits UNTIL_TOLD, and returns its one run."""
    (guest.home("alice") / f"end-{job}").touch()
    guest.wait(job)
    assert guest.comment(job).startswith("gpueff1 ")
    (run,) = guest.runs(job)
    assert run["state"] == "COMPLETED"
    return run


@pytest.fixture
def loaded(guest):
    """Each GPU has a steady load of its own, so a mean names its GPU whatever the timing."""
    machine = guest.machine("n1")
    loads = [machine.load(gpu, 20 * (n + 1), 1024) for n, gpu in enumerate(machine.positions)]
    yield
    for load in loads:
        load.stop()


def assert_measured(guest, run, position):
    (gpu,) = run["gpus"]
    assert gpu["uuid"] == guest.machine("n1").positions[position].uuid
    assert gpu["util_pct"] == pytest.approx(20 * (position + 1), abs=1)


def assert_in_own_unit(guest, pid):
    unit = re.search(r"/system.slice/(gpueff-recorder\S*)", proc(pid, "cgroup"))[1]
    assert guest.run(["systemctl", "show", "--value", "-p", "Transient", unit]).stdout == "yes\n"
    assert "slurm" not in proc(pid, "cgroup")
    v2 = Path("/sys/fs/cgroup/system.slice", unit, "memory.max")
    v1 = Path("/sys/fs/cgroup/memory/system.slice", unit, "memory.limit_in_bytes")
    assert int((v2 if v2.exists() else v1).read_text()) <= 256 << 20


@pytest.mark.usefixtures("loaded")
def test_the_recorder_is_a_capped_unit_and_finds_a_constrained_jobs_gpu(guest):
    first = guest.sbatch(UNTIL_TOLD, "--gres=gpu:2")
    guest.wait_running(first)
    probe = "echo sees $CUDA_VISIBLE_DEVICES; cat /dev/nvidia[02]"
    job = guest.sbatch(f"{probe}; {UNTIL_TOLD}", "--gres=gpu:1")
    assert_in_own_unit(guest, recorder_pid(guest, job))
    let_record(guest, job, 10)
    assert_measured(guest, end(guest, job), position=2)
    output = guest.output(job)
    assert "sees 0\n" in output
    assert "nvidia0: Operation not permitted" in output
    assert "nvidia2: No such device" in output  # Allowed, but there is no driver.


@pytest.mark.usefixtures("loaded")
def test_recording_goes_on_over_a_restart_of_slurmd(guest):
    job = guest.sbatch(UNTIL_TOLD, "--gres=gpu:1")
    pid = recorder_pid(guest, job)
    let_record(guest, job, 10)
    guest.run("systemctl stop slurmd")
    let_record(guest, job, 5)
    guest.start("n1")
    let_record(guest, job, 10)
    assert recorder_pid(guest, job) == pid
    assert_measured(guest, end(guest, job), position=0)


@pytest.mark.usefixtures("loaded")
def test_a_shipper_started_by_systemd_delivers_a_running_jobs_record(guest):
    guest.configure(recorder={"live_interval_s": 20})
    job = guest.sbatch(UNTIL_TOLD, "--gres=gpu:1")
    let_record(guest, job, 0)
    (live,) = guest.wait_for(lambda: list(guest.prefix.rglob(f"live/lab+{job}+*")), "the shipper")
    assert live.owner() == "gpueff"
    assert_measured(guest, end(guest, job), position=0)


def test_processes_are_matched_to_jobs_by_cgroup_alone(guest):
    """Two jobs share a GPU. As after pam_slurm_adopt, no slurmstepd is above their processes."""
    uses = {guest.sbatch(UNTIL_TOLD, "--gres=shard:1"): use for use in ((20, 2000), (50, 5000))}
    machine, loads = guest.machine("n1"), []
    for job, (util_pct, mem_mib) in uses.items():
        script = f"job{int(job):05}/slurm_script"
        found = guest.wait_for(lambda s=script: [p for p in guest.processes() if s in p.command])
        pid = guest.spawn(["sleep", "infinity"], "adopted", user="alice")
        for line in proc(found[0].pid, "cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if "slurm" in path and "slurmd.service" not in path:
                Path(f"/sys/fs/cgroup/{controllers}{path}/cgroup.procs").write_text(str(pid))
        let_record(guest, job, 0)
        loads.append(machine.load(machine.positions[0], util_pct, mem_mib, pid=pid))
    for job in uses:
        let_record(guest, job, 15)
    runs = {job: end(guest, job) for job in uses}
    for load in loads:
        load.stop()
    for job, (util_pct, mem_mib) in uses.items():
        (gpu,) = runs[job]["gpus"]
        assert gpu["mem_peak_mib"] == mem_mib
        assert 0.4 * util_pct < gpu["util_pct"] <= util_pct + 1


@pytest.mark.usefixtures("loaded")
def test_the_recorder_escapes_the_job_under_run_in_job(guest):
    if slurm_version() < (24, 5):
        pytest.skip("PrologFlags=RunInJob needs Slurm 24.05")
    guest.edit_slurm_conf(["PrologFlags=Alloc,Contain,RunInJob"])
    job = guest.sbatch(UNTIL_TOLD, "--gres=gpu:1")
    assert_in_own_unit(guest, recorder_pid(guest, job))
    let_record(guest, job, 10)
    assert_measured(guest, end(guest, job), position=0)
