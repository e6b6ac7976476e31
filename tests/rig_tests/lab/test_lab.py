"""The lab itself, without gpueff: other tests can only be as right as these."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs.lab import SLICE_TYPE, LabError, Node, Site, a100_node, wait_for
from tests.rigs.lab.install import CHECKOUT

BETA = Site([a100_node("b1")], {"gpu": "Nodes=b1"}, cluster="beta")
NVML_MINORS = """
from pynvml import *
nvmlInit()
handles = map(nvmlDeviceGetHandleByIndex, range(nvmlDeviceGetCount()))
print(*map(nvmlDeviceGetMinorNumber, handles))
"""


@pytest.fixture(scope="module")
def bare(open_lab):
    with open_lab(Site(install=False, neighbours=[BETA])) as lab:
        yield lab


def test_a_job_runs_as_its_user_on_two_hosts_and_is_accounted(bare):
    job = bare.sbatch("srun sh -c 'echo $(id -un)@$(hostname)'", "-N2", "--gres=gpu:2", user="bob")
    bare.wait(job)
    assert sorted(bare.output(job).split()) == ["bob@n1", "bob@n2"]
    (row,) = bare.sacct(job, "State,Account,AllocTRES")
    assert (row["State"], row["Account"]) == ("COMPLETED", "biology")
    assert {"gres/gpu=4", "gres/gpu:a100=4"} <= set(row["AllocTRES"].split(","))


@pytest.mark.parametrize(("node", "partition"), [("n2", "gpu"), ("m1", "mig")])
def test_gpu_load_lands_on_the_devices_that_slurm_gave(bare, node, partition):
    options = ["-p", partition, "-w", node, "--gres=gpu:1"]
    first = bare.sbatch("sleep infinity", *options)
    bare.wait_running(first)
    second = bare.sbatch("echo $SLURM_JOB_GPUS; gpu-load --seconds 0.1", *options)
    bare.wait(second)
    bare.run(["scancel", first])
    machine = bare.machine(node)
    assert bare.output(second) == "1\n"
    assert [bool(machine.loads(device)) for device in machine.positions[:3]] == [False, True, False]


def test_only_nodes_have_nvml_and_its_order_is_not_the_minors(bare):
    probe = [bare.python, "-I", "-c", NVML_MINORS]
    assert bare.run(probe, "alice", "n1").stdout == "3 2 1 0\n"
    assert "LibraryNotFound" in bare.run(probe, "alice", check=False).stderr


def test_a_slice_can_be_requested(bare):
    request = f"sbatch --test-only -p mig --gres=gpu:{SLICE_TYPE}:1 --wrap true"
    assert "m1" in bare.run(request, "alice").stderr


def test_mail_reaches_the_relay_with_its_envelope(bare):
    bare.run("printf 'To: a@example.org\\n\\nhello' | sendmail -t b@example.org")
    (mail,) = bare.mails()
    assert mail["X-RcptTo"] == "b@example.org, a@example.org"


def test_a_second_cluster_runs_jobs(bare):
    job = bare.sbatch("hostname", "-M", "beta", "-o", "beta.out")
    bare.wait(job, cluster="beta")
    assert (bare.home("alice") / "beta.out").read_text() == "b1\n"


def test_a_reboot_ends_the_job_and_keeps_the_disk(bare):
    job = bare.sbatch("touch began; sleep 1234", "-w", "n1", "--no-requeue")
    bare.wait_for((bare.home("alice") / "began").exists)
    bare.run("touch /run/lost /var/lib/gpueff/kept", host="n1")
    bare.reboot("n1")
    bare.wait(job)
    assert bare.sacct(job, "State") == [{"State": "NODE_FAIL"}]
    assert not [process for process in bare.processes() if "1234" in process.command.split()]
    assert not bare.path("/run/lost", "n1").exists()
    assert bare.path("/var/lib/gpueff/kept", "n1").exists()
    assert not bare.path("/var/lib/gpueff/kept", "n2").exists()


def test_a_job_that_ends_while_slurmdbd_is_down_is_accounted_later(bare):
    bare.stop("slurmdbd")
    job = bare.sbatch("true")
    bare.wait(job)
    bare.start("slurmdbd")
    bare.wait(job)
    assert bare.sacct(job, "State") == [{"State": "COMPLETED"}]


@pytest.mark.parametrize(
    ("how", "complaint"),
    [("read-only", "Read-only"), ("full", "No space"), ("missing", "denied"), ("hanging", "137")],
)
def test_a_directory_can_be_spoilt_on_one_host(bare, how, complaint):
    directory = bare.home("alice") / how
    write = f"timeout -s KILL 2 cp /etc/passwd {directory}/copy 2>&1; echo $?"
    bare.run(["mkdir", directory], "alice")
    with bare.remount(directory, how, "n1"):
        assert complaint in bare.run(write, "alice", "n1").stdout
        assert bare.run(write, "alice", "n2").stdout == "0\n"
    assert bare.run(write, "alice", "n1").stdout == "0\n"


def test_changes_on_a_full_disk_outlast_it(bare):
    bare.run("mkdir /var/lib/gpueff/d; cd /var/lib/gpueff/d; echo 1 > old; echo 2 > b", host="n2")
    with bare.remount("/var/lib/gpueff/d", "full", "n2"):
        bare.run("mv old new", host="n2", cwd="/var/lib/gpueff/d")
    kept = bare.run("grep -r .", host="n2", cwd="/var/lib/gpueff/d").stdout.split()
    assert sorted(kept) == ["b:2", "new:1"]


def test_a_failed_command_shows_its_output(bare):
    with pytest.raises(LabError, match=r"exit 3 .*\nwhy"):
        bare.run("echo why; exit 3")


def test_a_configless_site_with_nodes_that_are_down(make_lab):
    nodes = [a100_node("n1"), Node("t[1-3]", "gpu:tesla_t4:2", started=False)]
    lab = make_lab(Site(nodes, {"all": "Nodes=ALL"}, configless=True, install=False))
    job = lab.sbatch("ls /etc/slurm; echo $SLURM_JOB_GPUS", "--gres=gpu:a100:2")
    lab.wait(job)
    assert lab.output(job) == "0,1\n"
    assert lab.run("sinfo -h -t down -o '%N %G'").stdout == "t[1-3] gpu:tesla_t4:2\n"


@pytest.mark.usefixtures("open_lab")
def test_nothing_outlives_a_killed_test_process():
    program = """
from tests.rigs.lab.sandbox import Sandbox
box = Sandbox()
print(box.root, box._proc, flush=True)
input()
"""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": CHECKOUT}
    with subprocess.Popen([sys.executable, "-c", program], **options) as test_process:
        traces = [Path(path) for path in test_process.stdout.readline().split()]
        assert [path.exists() for path in traces] == [True, True]
        test_process.kill()
    wait_for(lambda: not any(path.exists() for path in traces))


def test_job_ids_can_be_reused(make_lab):
    lab = make_lab(Site([Node("c1")], {"cpu": "Nodes=c1"}, install=False))
    lab.wait(lab.sbatch("sleep 1", user="bob"))
    lab.forget_jobs()
    job = lab.sbatch("true")
    lab.wait_for(lambda: len(lab.sacct(job, "User", "-D")) == 2)
    lab.wait(job)
    assert lab.sacct(job, "User", "-D") == [{"User": "bob"}, {"User": "alice"}]
