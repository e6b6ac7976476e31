"""Whatever goes wrong, the node stays up, the job is untouched and nothing measured is lost."""

import time

import pytest

from tests.rigs.lab import faults
from tests.rigs.lab.helpers import (
    collected,
    held_job,
    load,
    local_dir,
    query,
    recorders,
    release,
    wait_measured,
)

ON_N1 = ("--gres=gpu:1", "-w", "n1")
# Each strikes in mid-job and lasts over the Epilog. True: the recording goes on in spite of it.
IN_MID_JOB = {
    "recorder_killed": False,
    "slurmd_restarted": True,
    "nvml_calls_failing": False,
    "nvml_hanging": False,
    "python_broken": True,
    "python_hanging": True,
    "configuration_broken": True,
    "shared_missing": True,
    "shared_read_only": True,
    "shared_full": True,
    "shared_hanging": True,
    "slurmdbd_down": True,
}
# Each is there before the Prolog, with the reason that the user is given.
FROM_THE_START = {
    "nvml_missing": "libnvidia-ml.so.1 does not load",
    "nvml_init_failing": "driver and library differ",
    "nvml_hanging": "NVML did not answer",
    "configuration_broken": "configuration is broken",
    "python_broken": "no node sent a record",
    "python_hanging": "no node sent a record",
    "local_disk_full": "no node sent a record",
}


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(faults.SITE) as lab:
        yield lab


@pytest.fixture(autouse=True)
def _node_stays_up(lab):
    yield
    assert lab.drained_nodes() == {}
    lab.settle()
    assert not lab.machine("n1").in_use()


def recovered(lab, job):
    """The job's one stored run, after the node has sent what it had kept."""
    lab.settle()
    lab.gpueff("collect", "--ship-only", user="root", host="n1")
    (row,) = collected(lab, job)
    return row


def covered_s(lab, job):
    (gpu,) = query(lab, "SELECT covered_s FROM run_gpus WHERE job_id = ?", job)
    return gpu["covered_s"]


@pytest.mark.parametrize("name", IN_MID_JOB)
def test_a_fault_in_mid_job(lab, name):
    began = time.monotonic()
    job = held_job(lab, *ON_N1)
    measured_s = wait_measured(lab, job)
    with getattr(faults, name)(lab, "n1"):
        lab.run("sleep 2")  # Time that the recording either covers or shows as uncovered.
        release(lab, job)
        if name not in ("shared_hanging", "python_hanging"):
            lab.settle()
    row = recovered(lab, job)
    assert row["state"] == "COMPLETED"
    assert lab.output(job).startswith("finished\n")
    assert "Traceback" not in lab.output(job)
    assert row["mem_peak_mib"] == 4096
    assert measured_s <= covered_s(lab, job) <= time.monotonic() - began
    if IN_MID_JOB[name]:
        assert covered_s(lab, job) >= measured_s + 1
    else:
        assert row["coverage_pct"] < 100
    assert lab.comment(job).startswith("gpueff1 ")


@pytest.mark.parametrize("name", FROM_THE_START)
def test_a_fault_from_the_start(lab, name):
    with getattr(faults, name)(lab, "n1"):
        job = lab.sbatch("sleep 2; echo finished", *ON_N1)
        lab.wait(job)
        lab.settle()
    lab.configure(collector={"node_wait_s": 0, "site_interval_s": 0})
    row = recovered(lab, job)
    assert (row["state"], row["util_pct"]) == ("COMPLETED", None)
    assert FROM_THE_START[name] in row["not_measured"]
    assert lab.output(job).startswith("finished\n")
    assert "Traceback" not in lab.output(job)


def test_a_local_disk_that_fills_in_mid_job_loses_nothing(lab):
    lab.run(
        f"mkdir -p {faults.LOCAL_DIR}; mount -t tmpfs -o size=1m,mode=755 small {faults.LOCAL_DIR}",
        host="n2",
    )
    job = held_job(lab, "--gres=gpu:1", "-w", "n2")
    measured_s = wait_measured(lab, job, node="n2")
    lab.run(
        f"for n in 1 2 3 4 5 6; do cat /dev/zero >> {faults.LOCAL_DIR}/filler; sleep 0.5; done",
        host="n2",
    )
    release(lab, job)
    collected(lab, job)
    assert covered_s(lab, job) >= measured_s + 2.5
    assert lab.output(job).startswith("finished\n")


def test_a_rebooted_node_sends_what_it_had_with_its_next_job(lab):
    job = held_job(lab, *ON_N1, "--no-requeue")
    measured_s = wait_measured(lab, job)
    lab.reboot("n1")
    lab.wait(job, lab.sbatch(load(seconds=1), *ON_N1))
    (row,) = collected(lab, job)
    assert (row["state"], row["mem_peak_mib"]) == ("NODE_FAIL", 4096)
    assert covered_s(lab, job) >= measured_s


def test_hooks_that_run_twice_record_once(lab):
    job = held_job(lab, *ON_N1)
    measured_s = wait_measured(lab, job)
    faults.run_hook(lab, "prolog", job, SLURM_JOB_RESTART_COUNT="0")
    assert len(recorders(lab)) == 1
    release(lab, job)
    faults.run_hook(lab, "epilog", job)
    assert recovered(lab, job)["mem_peak_mib"] == 4096
    assert covered_s(lab, job) >= measured_s


def test_an_epilog_without_a_prolog_does_nothing(lab):
    faults.run_hook(lab, "epilog", "777777")
    assert lab.gpueff_processes() == []
    assert list(lab.shared.glob("inbox/*777777*")) == []


def test_an_epilog_before_its_recorder_is_up_leaves_no_recorder(lab):
    slow_start = "import sys, time\nif sys.orig_argv[4] == 'recorder': time.sleep(3)\n"
    with faults.module_replaced(lab, "n1", "slurm_hooks/__init__.py", slow_start):
        job = lab.sbatch("true", *ON_N1)
        lab.wait(job)
        lab.settle()
    assert recovered(lab, job)["not_measured"] == "the recorder did not start"
    assert list((local_dir(lab, "n1") / "jobs").iterdir()) == []


def test_a_recorder_without_an_epilog_takes_nothing_of_the_next_job(lab):
    job = held_job(lab, *ON_N1, util=20)
    wait_measured(lab, job)
    off_file = lab.prefix / "gpueff.off"
    off_file.touch()
    release(lab, job)
    following = lab.machine("n1").load(lab.machine("n1").positions[0], 100, 50000)
    off_file.unlink()
    row = recovered(lab, job)
    following.stop()
    assert round(row["util_pct"], 1) <= 20
    assert row["mem_peak_mib"] == 4096
