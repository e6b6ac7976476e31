"""`gpueff watch` from a login node without a GPU, in a real terminal, against a real Slurm."""

import functools

import pytest

from tests.reports.live.reading import column, gpu_rows, process_rows
from tests.rigs.lab import SLICE_TYPE, Node, Site, a100_node, mig_node
from tests.rigs.standin import A100, T4
from tests.rigs.terminal import Terminal

SITE = Site(
    nodes=[
        a100_node("n1"),
        a100_node("n2"),
        Node("big", "gpu:a100:8", gpus=[A100()] * 8),
        Node("s1", "gpu:a100:1,shard:a100:4", gpus=[A100()]),
        a100_node("u1"),
        mig_node("m1"),
        Node("x1", "gpu:a100:2,gpu:t4:2", gpus=[T4(), T4(), A100(), A100()]),
    ],
    partitions={
        "gpu": "Nodes=n[1-2]",
        "big": "Nodes=big",
        "shard": "Nodes=s1",
        "mig": "Nodes=m1",
        "unrecorded": "Nodes=u1",
        "mixed": "Nodes=x1",
    },
    slurm_conf=["MaxStepCount=20"],
    several_hosts=True,
    settings={
        "advice": {"min_elapsed_s": 1},
        "recorder": {
            "interval_s": 1,
            "live_interval_s": 3,
            "partitions": ["gpu", "big", "shard", "mig"],
        },
    },
)
UNTIL_TOLD = 'until [ -e "done-$SLURM_JOB_ID" ]; do sleep 0.2; done'


@pytest.fixture(scope="module")
def cluster(open_lab):
    with open_lab(SITE) as lab:
        yield lab


@pytest.fixture
def lab(cluster):
    yield cluster
    for user in ("alice", "bob"):
        cluster.run(["scancel", "--user", user])
    cluster.wait_for(lambda: not cluster.run(["squeue", "-h"]).stdout)
    assert not agents(cluster)
    assert not cluster.drained_nodes()


@pytest.fixture
def terminal(lab):
    with Terminal(functools.partial(lab.run, user="alice")) as terminal:
        yield terminal


def start(lab, work, *options, user="alice"):
    job = lab.sbatch(f"{work} &\n{UNTIL_TOLD}; kill $! || true", "--time=10", *options, user=user)
    lab.wait_running(job)
    return job


def finish(lab, job):
    lab.run(["touch", f"done-{job}"], "alice")


def load(util, mem_mib=1000):
    return f"gpu-load --util {util} --mem-mib {mem_mib}"


def agents(lab):
    return [each for each in lab.processes() if "gpueff.hook agent" in each.command]


def watch_steps(lab, job):
    rows = lab.sacct(job, "JobName,State,ExitCode", "--steps")
    return [(row["State"], row["ExitCode"]) for row in rows if row["JobName"] == "gpueff-watch"]


def once(lab, *words, utils, **options):
    """The frame, once it shows these utilizations."""
    frames = []

    def shows():
        frames.append(lab.gpueff("watch", "--once", *words, **options).stdout)
        return sorted(column(gpu_rows(frames[-1]), "util")) == sorted(utils) or len(frames) == 15

    lab.wait_for(shows)
    assert sorted(column(gpu_rows(frames[-1]), "util")) == sorted(utils), frames[-1]
    return frames[-1]


def test_from_the_queue_to_the_final_report(lab, terminal):
    start(lab, load(99, 7777), "--gres=gpu:1", "-w", "n1", user="bob")
    script = f"srun {load(40, 4096)} &\n{UNTIL_TOLD}"
    job = lab.sbatch(script, "--hold", "-N2", "--gres=gpu:2", "--time=10", "-J", "a\x1b[2Jb")
    terminal.start("gpueff watch")
    assert "PENDING" in terminal.wait_for("Waiting for the job to run (JobHeldUser)")
    lab.run(["scontrol", "release", job])
    screen = terminal.wait_for(
        lambda screen: column(gpu_rows(screen), "util", "peak") == [("40%", "4096")] * 4
    )
    assert screen.startswith(f"Job {job} (a\\x1b[2Jb)  alice  RUNNING  00:0")
    assert all(text in screen for text in (" left", "So far:", "Verdict:", "n1: ", "n2: "))
    # Slurm's GPU 0 is NVML's 3, and bob has that one on n1.
    assert column(process_rows(screen), "gpu") == ["n1 2", "n1 1", "n2 3", "n2 2"]
    assert set(column(process_rows(screen), "user", "memory")) == {("alice", "4096")}
    finish(lab, job)
    report = terminal.wait_restored(0)
    assert all(text in report for text in (f"Job ID: {job}", "COMPLETED", "GPU Efficiency: "))
    assert "still running" not in report
    lab.wait(job)
    assert len(watch_steps(lab, job)) == 1
    assert lab.output(job).count(f"gpueff {job}") == 1  # The summary.
    assert lab.gpueff("watch", job).stdout == lab.gpueff(job, "--html", "job.html").stdout
    assert (lab.home("alice") / "job.html").read_text().count('class="series" d="M') == 3 * 4


def test_eight_gpus_fit_80_by_24(lab, terminal):
    job = start(lab, f"{load(100, 80000)} --gpu 0 & {load(0, 500)}", "-p", "big", "--gres=gpu:8")
    terminal.start(f"gpueff watch {job}")
    screen = terminal.wait_for(lambda s: "7 of the 8 GPUs" in s and len(process_rows(s)) >= 8)
    assert len(gpu_rows(screen)) == 8
    assert all(len(row["history"]) >= 8 for row in gpu_rows(screen))


def test_the_job_is_not_disturbed(lab, terminal):
    script = f"""
        until [ -e go ]; do sleep 0.2; done
        srun --immediate=20 --exclusive --cpus-per-task=2 --mem=1G --gres=gpu:1 echo all mine
        {UNTIL_TOLD}"""
    job = lab.sbatch(script, "--gres=gpu:1", "--cpus-per-task=2", "--mem=1G")
    terminal.start(f"gpueff watch {job} -n 0.2")
    terminal.wait_for(gpu_rows)
    lab.run(["scancel", "--signal=USR1", job], "alice")
    lab.run(["touch", "go"], "alice")
    lab.wait_for(lambda: "all mine" in lab.output(job))
    terminal.press("q")
    terminal.wait_restored(0)
    lab.wait_for(lambda: watch_steps(lab, job) == [("COMPLETED", "0:0")])
    assert lab.output(job) == "all mine\n"
    finish(lab, job)
    lab.wait(job)
    assert lab.sacct(job, "DerivedExitCode") == [{"DerivedExitCode": "0:0"}]


@pytest.mark.parametrize("signal", ["INT", "TERM", "KILL"])
def test_no_step_outlives_the_watcher(lab, terminal, signal):
    job = start(lab, load(10), "--gres=gpu:1", "-w", "n1")
    terminal.start(f"gpueff watch {job}")
    terminal.wait_for(gpu_rows)
    hang = lab.machine("n1").hang("nvmlDeviceGetFanSpeed")
    try:
        terminal.wait_for("No answer from")
        lab.kill(terminal.child_pid(), signal)
        lab.wait_for(lambda: watch_steps(lab, job) == [("COMPLETED", "0:0")] and not agents(lab))
    finally:
        hang.stop()


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ("--gpus=5 -N2", 5),
        ("--ntasks=3 --gpus-per-task=1 -N1", 3),
        ("--exclusive --gres=gpu:1", 4),
        ("-p mixed --gres=gpu:3", 3),
        ("-p mixed --gres=gpu:a100:1,gpu:t4:2", 3),
        (f"-p mig --gres=gpu:{SLICE_TYPE}:2", 2),
    ],
)
def test_the_step_gets_every_gpu_however_they_were_requested(lab, options, count):
    """Under ConstrainDevices it could open no others."""
    lab.configure(recorder={"partitions": ["none"]})
    job = start(lab, "true", *options.split())
    once(lab, job, utils=["n/a" if "mig" in options else "0%"] * count)


def test_a_shared_gpu_shows_nothing_of_the_other_job(lab):
    start(lab, load(60, 7777), "-p", "shard", "--gres=shard:1", user="bob")
    start(lab, load(10, 3333), "-p", "shard", "--gres=shard:1")
    job = start(lab, load(20, 1000), "-p", "shard", "--gres=shard:1")
    frame = once(lab, job, utils=["20%"])
    assert column(gpu_rows(frame), "memory") == ["1000/81920"]
    assert column(process_rows(frame), "user", "memory", "util") == [("alice", "1000", "20%")]
    assert "A shared GPU" in frame


def test_an_unrecorded_job_is_shown_since_the_watch_began(lab, terminal):
    start(lab, load(99), "-p", "unrecorded", "--gres=gpu:1", user="bob")
    job = start(lab, load(30), "-p", "unrecorded", "--gres=gpu:1")
    terminal.start(f"gpueff watch {job}")
    screen = terminal.wait_for(lambda s: column(gpu_rows(s), "index", "util") == [("2", "30%")])
    assert "Since the watch began" in screen
    lab.run(["scancel", job])
    report = terminal.wait_restored(0)
    assert "CANCELLED" in report
    assert "GPU Efficiency: " in report


def test_inside_a_job_it_shows_that_job(lab):
    start(lab, load(99), "--gres=gpu:1")
    script = f"srun --overlap -n1 -N1 gpueff watch --once > inside\n{UNTIL_TOLD}"
    job = lab.sbatch(script, "-N2", "--ntasks=4", "--gres=gpu:1", "--mem-per-cpu=100")
    inside = lab.home("alice") / "inside"
    frame = lab.wait_for(lambda: inside.exists() and inside.read_text())
    assert frame.startswith(f"Job {job} ")
    assert column(gpu_rows(frame), "util") == ["0%", "0%"]


def test_inside_a_job_without_slurms_commands_it_shows_that_jobs_gpus_here(lab):
    start(lab, load(99), "--gres=gpu:1", "-w", "n1", user="bob")
    script = "mkdir -p stub; ln -sf /bin/false stub/squeue\n"
    script += "PATH=$PWD/stub:$PATH gpueff watch --once > contained"
    lab.configure(slurm={"bin_dir": ""})
    lab.wait(job := lab.sbatch(script, "--gres=gpu:2", "-w", "n1"))
    frame = (lab.home("alice") / "contained").read_text()
    assert frame.startswith(f"GPUs of job {job} on n1")
    assert sorted(column(gpu_rows(frame), "index", "util")) == [("1", "0%"), ("2", "0%")]


def test_a_suspended_job_keeps_its_step_and_a_job_may_end_under_the_watch(lab, terminal):
    job = start(lab, load(10), "--gres=gpu:1")
    terminal.start(f"gpueff watch {job}")
    terminal.wait_for(gpu_rows)
    lab.run(["scontrol", "suspend", job])
    terminal.wait_for("SUSPENDED")
    lab.run(["scontrol", "resume", job])
    terminal.wait_for(lambda screen: "RUNNING" in screen and gpu_rows(screen))
    finish(lab, job)
    terminal.wait_restored(0)
    lab.wait(job)
    assert len(watch_steps(lab, job)) == 1
    assert lab.sacct(job, "DerivedExitCode") == [{"DerivedExitCode": "0:0"}]


def test_several_jobs_are_listed(lab):
    array = lab.sbatch(f"{load('1$SLURM_ARRAY_TASK_ID')}", "--array=1-3%2", "--gres=gpu:1")
    lab.wait_for(lambda: lab.states(array).count("RUNNING") == 2)
    start(lab, "true")
    for words in ((), (array,)):
        lines = lab.gpueff("watch", *words).stdout.splitlines()
        assert [line.split()[0] for line in lines[1:-2]] == [f"{array}_1", f"{array}_2"]
        assert lines[-1] == f"Choose one, as in: gpueff watch {array}_1"
    once(lab, f"{array}_2", utils=["12%"])
    raw_id = lab.run(["squeue", "-h", "-o%A", "-j", f"{array}_1"]).stdout.strip()
    once(lab, utils=["11%"], env={"SLURM_JOB_ID": raw_id})
    assert "PENDING" in lab.gpueff("watch", "--once", f"{array}_3").stdout
    lab.run(["scancel", f"{array}_[1-2]"])
    once(lab, f"{array}_3", utils=["13%"])


@pytest.mark.parametrize("gpu_group", [0, 1])
def test_a_heterogeneous_job_is_watched_where_it_has_gpus(lab, gpu_group):
    parts = [["-n1"], ["-n1"]]
    parts[gpu_group].append("--gres=gpu:1")
    script = f"srun --het-group={gpu_group} {load(25)}"
    job = lab.sbatch(script, *parts[0], ":", *parts[1])
    lab.wait_running(job)
    assert once(lab, job, utils=["25%"]).startswith(f"Job {job}+{gpu_group} ")


def test_what_cannot_be_watched_is_one_line(lab):
    others, plain = start(lab, "true", "--gres=gpu:1", user="bob"), start(lab, "true")
    for words, message in (
        ([others], f"job {others} is bob's; you can watch only your own jobs"),
        ([plain], f"job {plain} has no GPUs"),
        (["99999"], "there is no job 99999"),
        ([], "you have no GPU job in the queue"),
    ):
        done = lab.gpueff("watch", *words, check=False)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert message in done.stderr
    assert watch_steps(lab, others) == []


def test_a_requeued_job_is_followed(lab, terminal):
    job = start(lab, load("2${SLURM_RESTART_COUNT:-0}"), "--gres=gpu:1", "--requeue")
    terminal.start(f"gpueff watch {job}")
    terminal.wait_for(lambda screen: column(gpu_rows(screen), "util") == ["20%"])
    lab.run(["scontrol", "requeue", job])
    terminal.wait_for("Waiting for the job to run (BeginTime)")
    lab.run(["scontrol", "update", f"jobid={job}", "starttime=now+4"])
    terminal.wait_for(lambda screen: column(gpu_rows(screen), "util") == ["21%"])


def test_without_a_step_it_falls_back_on_the_shipped_record(lab, terminal):
    job = start(lab, f"while srun true; do :; done; {load(50, 4096)}", "--gres=gpu:1")
    terminal.resize(80, 50)  # The final report lists the steps.
    lab.wait_for(lambda: lab.runs(job)[0]["util_pct"])
    terminal.start(f"gpueff watch {job}")
    screen = terminal.wait_for("held at most 4.0 GiB")
    assert "Not live: " in screen
    assert "Step limit reached" in " ".join(screen.split())
    assert "This is the record that the nodes sent, " in screen
    assert "Held MiB" not in screen
    finish(lab, job)
    assert "COMPLETED" in terminal.wait_restored(0)
