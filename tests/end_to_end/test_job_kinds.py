"""Every kind of job, and every way to ask for GPUs."""

import re

import pytest

from tests.rigs.lab import Node, Site, a100_node
from tests.rigs.lab.helpers import (
    checkpoint,
    codes,
    finished,
    held_job,
    load,
    release,
    stored,
    util_floor,
    wait_measured,
)
from tests.rigs.standin import A100

SITE = Site(
    nodes=(a100_node("n1"), a100_node("n2"), Node("w1", gpus=[A100()] * 2), Node("c1")),
    partitions={
        "gpu": "Nodes=n[1-2] PriorityTier=2",
        "spare": "Nodes=n[1-2] PriorityTier=1",
        "whole": "Nodes=w1 OverSubscribe=EXCLUSIVE",
        "cpu": "Nodes=c1",
    },
    slurm_conf=[
        "PreemptType=preempt/partition_prio",
        "PreemptMode=REQUEUE",
        "JobAcctGatherParams=OverMemoryKill",
        "JobAcctGatherFrequency=1",
    ],
    neighbours=[Site(cluster="beta", nodes=[a100_node("b1")], partitions={"gpu": "Nodes=b1"})],
    settings={
        "advice": {"min_elapsed_s": 2},
        "recorder": {"interval_s": 1, "whole_node_partitions": ["whole"]},
    },
)
WAYS_TO_ASK = {
    "--gres=gpu:2": 2,
    "--gres=gpu:a100:1": 1,
    "--gpus=2": 2,
    "--gpus=a100:1": 1,
    "--gpus-per-node=1": 1,
    "--gpus-per-node=a100:2": 2,
    "--gpus-per-task=1 --ntasks=2 --nodes=1": 2,
    "--gpus-per-task=a100:1 --ntasks=1": 1,
    "--partition=whole": 2,
}


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        yield lab
        assert lab.drained_nodes() == {}


@pytest.fixture(scope="module")
def timed_out(lab):
    """Slurm's shortest limit is a minute, so this runs beside the other tests."""
    return lab.sbatch(load(40, seconds=0), "-M", "beta", "--gres=gpu:1", "--time=1")


def peaks(run):
    return [gpu["mem_peak_mib"] for gpu in run["gpus"]]


@pytest.mark.usefixtures("timed_out")
def test_every_way_to_ask(lab):
    jobs = {
        lab.sbatch(load(50, 1000 + place, 3), *way.split()): [1000 + place] * count
        for place, (way, count) in enumerate(WAYS_TO_ASK.items())
    }
    for job, expected in jobs.items():
        (run,) = finished(lab, job)
        assert peaks(run) == expected
        assert util_floor(run, 50, 3, usual=20) < run["util_pct"] <= 50


def test_several_nodes_make_one_run(lab):
    script = f"srun bash -c '{load('$((20 + 60 * SLURM_NODEID))', '$((1000 + SLURM_NODEID))', 5)}'"
    job = lab.sbatch(script, "--nodes=2", "--gres=gpu:1")
    (run,) = finished(lab, job)
    first, second = run["gpus"]
    assert (first["node"], second["node"], peaks(run)) == ("n1", "n2", [1000, 1001])
    assert second["util_pct"] == pytest.approx(4 * first["util_pct"], rel=0.2)
    assert first["util_pct"] < run["util_pct"] < second["util_pct"]
    assert len(stored(lab, job)) == 1
    assert "#SBATCH" not in lab.output(job)


def test_an_array_has_a_comment_and_figures_per_task(lab):
    job = lab.sbatch(load(50, "$((1000 + SLURM_ARRAY_TASK_ID))", 3), "--gres=gpu:1", "--array=1-3")
    for task in (1, 2, 3):  # A task's row can reach accounting after the others have ended.
        lab.comment(f"{job}_{task}")
    runs = finished(lab, job)
    assert [(run["job_id"], peaks(run)) for run in runs] == [
        (f"{job}_{task}", [1000 + task]) for task in (1, 2, 3)
    ]
    for row in lab.sacct(job, "JobID,AdminComment"):
        assert f"mem_mib=100{row['JobID'][-1]} " in row["AdminComment"]
    by_raw_id = lab.runs(str(runs[0]["job_id_raw"]))
    assert by_raw_id == lab.runs(f"{job}_1") == lab.runs(f"slurm-{job}_1.out")
    assert [run["job_id"] for run in lab.runs(f"{job}_3")] == [f"{job}_3"]


def test_a_heterogeneous_job_has_a_run_per_component(lab):
    script = f"srun {load(50, 1000, 3)} : {load(50, 2000, 3)}"
    job = lab.sbatch(script, "--gres=gpu:1", "-w", "n1", ":", "--gres=gpu:2", "-w", "n2")
    runs = finished(lab, job)
    assert [(run["job_id"], peaks(run)) for run in runs] == [
        (f"{job}+0", [1000]),
        (f"{job}+1", [2000, 2000]),
    ]
    assert lab.runs(f"{job}+1") == runs[1:]
    comments = [row["AdminComment"] for row in lab.sacct(job, "AdminComment")]
    assert [re.search(r"mem_mib=(\d+)", line)[1] for line in comments] == ["1000", "2000"]


def start_again(lab, job):
    lab.wait_for(lambda: lab.states(job) == ["PENDING"], "the requeue")
    lab.wait_for(lambda: stored(lab, job), "the first run to be stored")
    # Slurm 22.05 refuses, or skips the Prolog of, a job that restarts within a second or two.
    lab.run(f"sleep 3; scontrol update jobid={job} starttime=now")


@pytest.mark.parametrize("cause", ["requeue", "preemption"])
def test_each_run_of_a_requeued_job_counts(lab, cause):
    script = f"[ $SLURM_RESTART_COUNT ] && exec {load(50, 2000, 3)}; {load(50, 1000, 0)}"
    job = lab.sbatch(script, "--gres=gpu:4", "-w", "n1", "-p", "spare", "--requeue")
    wait_measured(lab, job)
    if cause == "requeue":
        lab.run(["scontrol", "requeue", job])
    else:
        lab.sbatch("true", "--gres=gpu:4", "-w", "n1", user="bob")
    start_again(lab, job)
    first, second = finished(lab, job)
    assert (peaks(first), peaks(second)) == ([1000] * 4, [2000] * 4)
    assert first["state"] in ("REQUEUED", "PREEMPTED")
    assert second["state"] == "COMPLETED"
    assert len(stored(lab, job)) == 2
    # sacctmgr writes to the newest row, so the first run's line can stand there for a moment.
    lab.wait_for(lambda: "mem_mib=2000" in lab.comment(job), "the second run's comment")


def test_cancelled_failed_and_out_of_memory_jobs(lab):
    cancelled = lab.sbatch(
        load(50, 1000, 0), "--gres=gpu:1", "-w", "n1", "-J", "prep | sort\n\x1b[2J"
    )
    failed = lab.sbatch(f"{load(50, 2000, 3)}; exit 3", "--gres=gpu:1")
    greedy = "python -c 'import time; held = b\"x\" * (400 << 20); time.sleep(60)'"
    too_big = lab.sbatch(f"{load(50, 3000, 3)}; {greedy}", "--gres=gpu:1", "--mem=100")
    wait_measured(lab, cancelled)
    lab.run(["scancel", cancelled], "alice")
    runs = [finished(lab, job)[0] for job in (cancelled, failed, too_big)]
    assert [peaks(run) for run in runs] == [[1000], [2000], [3000]]
    assert [run["state"] for run in runs[:2]] == ["CANCELLED", "FAILED"]
    # Without cgroups, Slurm cancels a job that passes its memory limit.
    assert runs[2]["state"] in ("OUT_OF_MEMORY", "CANCELLED", "FAILED")
    assert runs[0]["name"] == "prep | sort\n\x1b[2J"
    assert "\x1b" not in lab.gpueff(cancelled).stdout
    assert "GPU Efficiency" in lab.output(cancelled)


@pytest.mark.parametrize(
    ("command", "mem_mib"),
    [
        ("salloc --gres=gpu:1 sleep 3", 0),
        (f"salloc --gres=gpu:1 srun {load(50, 1000, 3)}", 1000),
        (f"srun --gres=gpu:1 {load(50, 2000, 3)}", 2000),
    ],
)
def test_interactive_jobs(lab, command, mem_mib):
    name = f"session{mem_mib}"
    lab.run(command.replace(" ", f" -J {name} ", 1), "alice")
    job = lab.wait_for(lambda: lab.run(f"sacct -anXP -o jobid --name {name}").stdout.strip())
    (run,) = finished(lab, job)
    assert peaks(run) == [mem_mib]
    assert run["interactive"]


def test_gpus_that_are_never_touched_are_unused(lab):
    idle = lab.sbatch("sleep 5", "--gres=gpu:4")
    half = lab.sbatch(load(95, seconds=5, more="--gpu 0"), "--gres=gpu:2")
    (run,) = finished(lab, idle)
    assert [gpu["util_pct"] for gpu in run["gpus"]] == [0] * 4
    assert codes(run) == ["unused"]
    assert codes(finished(lab, half)[0])[0] == "some-unused"


def test_a_process_in_its_own_pid_namespace_is_the_jobs(lab):
    job = lab.sbatch(f"unshare -Ur --pid --fork {load(50, 1000, 3)}", "--gres=gpu:1", user="root")
    assert peaks(finished(lab, job)[0]) == [1000]


def test_a_job_that_gives_a_node_back_is_one_run(lab):
    job = held_job(lab, "--nodes=2", "--gres=gpu:1")
    wait_measured(lab, job, node="n2")
    lab.run(["scontrol", "update", f"jobid={job}", "NumNodes=1"], cwd=lab.root / "tmp")
    wait_measured(lab, job, 4)
    release(lab, job)
    lab.wait_for(lambda: stored(lab, job))
    (run,) = lab.runs(job)
    assert (peaks(run), run["state"], len(stored(lab, job))) == ([4096, 0], "COMPLETED", 1)


def test_a_suspended_job_is_not_blamed_in_its_output(lab):
    job = held_job(lab, "--gres=gpu:1", "-w", "n1", util=0)
    wait_measured(lab, job)
    lab.run(["scontrol", "suspend", job])
    lab.wait_for(lambda: checkpoint(lab, job)["suspended_s"] > 8)
    lab.run(["scontrol", "resume", job])
    release(lab, job)
    assert "was suspended" in lab.output(job)
    assert codes(finished(lab, job)[0]) == ["too-little-data"]


def test_jobs_without_figures_get_a_plain_sentence(lab):
    pending = lab.sbatch("true", "--gres=gpu:1", "--hold")
    never = lab.sbatch("true", "--gres=gpu:1", "--hold")
    lab.run(["scancel", never], "alice")
    cpu_only = lab.sbatch("sleep 1", "-w", "n1")
    off_file = lab.prefix / "gpueff.off"
    off_file.touch()
    unseen = lab.sbatch("true", "--gres=gpu:1")
    lab.wait(never, cpu_only, unseen)
    off_file.unlink()
    sentences = {
        pending: "is pending",
        never: "never ran",
        cpu_only: "no GPUs",
        unseen: "no record",
    }
    for job, words in sentences.items():
        assert words in lab.gpueff(job).stdout
        assert [(run["util_pct"], run["gpus"]) for run in lab.runs(job)] == [(None, [])]
    assert lab.output(cpu_only) == lab.output(unseen) == ""
    lab.run(["scancel", pending], "alice")


def test_queued_tasks_are_all_listed_and_each_goes_by_its_own_id(lab):
    tasks = ",".join(str(number**2) for number in range(1, 31))  # More than sacct prints unasked.
    job = lab.sbatch("true", "--hold", f"--array={tasks}")
    lab.wait_for(lambda: lab.sacct(job, "State"))
    runs = lab.runs(job, f"{job}_841", f"{job}_4")
    lab.run(["scancel", job])
    assert [run["job_id"] for run in runs] == [f"{job}_[{tasks}]", f"{job}_841", f"{job}_4"]


def test_a_running_job_is_one_run_with_its_figures_so_far(lab):
    job = held_job(lab, "--gres=gpu:1", "-w", "n1")
    wait_measured(lab, job)
    (run,) = lab.wait_for(lambda: [r for r in lab.runs(job) if r["state"] == "RUNNING"])
    assert (run["end"], peaks(run)) == (None, [4096])
    release(lab, job)


def test_a_sites_own_comment_is_left_alone(lab):
    job = held_job(lab, "--gres=gpu:1", "-w", "n1")
    wait_measured(lab, job)
    lab.run(["scontrol", "update", f"jobid={job}", "AdminComment={site:1}"])
    release(lab, job)
    lab.wait_for(lambda: stored(lab, job))
    lab.settle()
    assert lab.comment(job) == "{site:1}"
    assert peaks(lab.runs(job)[0]) == [4096]


def test_cpu_and_ram_efficiency_agree_with_seff(lab):
    work = "import time; held = b'x' * (300 << 20); end = time.time() + 4\n"
    work += "while time.time() < end: pass"
    job = lab.sbatch(f'python -c "{work}"', "--gres=gpu:1", "-c2", "--mem=1000")
    (run,) = finished(lab, job)
    assert 0 < run["cpu_efficiency_pct"] < 65
    assert 30 <= run["ram_efficiency_pct"] < 40
    seff = lab.run(f"seff {job}", check=False).stdout
    if "CPU Efficiency" not in seff:
        pytest.skip("seff is not installed")
    cpu_pct, ram_pct = map(float, re.findall(r"Efficiency: ([\d.]+)%", seff))
    # seff rounds CPU time to whole seconds.
    assert run["cpu_efficiency_pct"] == pytest.approx(cpu_pct, abs=51 / (2 * run["elapsed_s"]))
    assert run["ram_efficiency_pct"] == pytest.approx(ram_pct, abs=0.5)


def test_a_timed_out_job_on_another_cluster(lab, timed_out):
    lab.wait_for(lambda: not lab.states(timed_out, "-M", "beta"), "the limit", timeout_s=180)
    assert "mem_mib=4096" in lab.comment(timed_out, "-M", "beta")
    lab.stop("slurmctld-beta")
    (run,) = lab.runs(timed_out, "-M", "beta")
    assert (run["cluster"], run["state"], run["gpus"][0]["node"]) == ("beta", "TIMEOUT", "b1")
    assert run["util_pct"] == pytest.approx(40, abs=1.5)
    assert [run["cluster"] for run in lab.runs(timed_out)] == ["lab"]


def test_a_reused_id_is_the_new_jobs_alone(make_lab):
    lab = make_lab(Site(nodes=[a100_node("n1")], partitions={"gpu": "Nodes=n1"}))
    old = lab.sbatch(load(50, 1000, 2), "--gres=gpu:1", user="bob")
    finished(lab, old)
    lab.forget_jobs()
    new = lab.sbatch(load(50, 2000, 2), "--gres=gpu:1")
    assert new == old
    lab.wait_for(lambda: len(stored(lab, new)) == 2)
    lab.settle()
    (run,) = lab.runs(new)
    assert (run["user"], peaks(run)) == ("alice", [2000])
    rows = lab.sacct(new, "User,AdminComment", "-D")
    assert [(row["User"], row["AdminComment"].split()[2]) for row in rows] == [
        ("bob", "mem_mib=1000"),
        ("alice", "mem_mib=2000"),
    ]
