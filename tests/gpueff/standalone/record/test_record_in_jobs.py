"""`gpueff record` in real jobs, on a site that has no hook and no configuration of gpueff's."""

import json
import time

import pytest

from gpueff.spool.own import OwnDirectory
from tests.rigs.lab import faults
from tests.rigs.lab.site import Node, Site, a100_node, mig_node
from tests.rigs.standin import A100

SITE = Site(
    nodes=(
        *(a100_node(name) for name in ("n1", "n2", "n3")),
        mig_node("m1"),
        Node("s1", "gpu:a100:1,shard:a100:4", gpus=[A100()]),
    ),
    partitions={"gpu": "Nodes=n[1-3]", "mig": "Nodes=m1", "shard": "Nodes=s1"},
    setup=False,
    hooks=False,
)
TWO_NODES = ("--nodes=2", "--gres=gpu:1")
# A program that ends with its job, and does not itself decide the job's DerivedExitCode.
FOREVER = "touch began-$SLURM_JOB_ID; while :; do sleep 0.2; done"


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        assert not lab.config.exists()
        del lab.env["GPUEFF_CONFIG"]
        yield lab
        assert not lab.drained_nodes()


def saved(lab, job_id, user="alice"):
    """A run for each of the job's files, by node and start."""
    directory = OwnDirectory(str(lab.home(user) / ".local/state/gpueff"))
    runs = filter(None, (file.read() for file in directory.files_of("lab", int(job_id))))
    return sorted(runs, key=lambda run: (run.records[0].node, run.records[0].start))


def records(lab, job_id, user="alice"):
    return [run.records[0] for run in saved(lab, job_id, user)]


def wait_measured(lab, job_id, count, seconds=1.0, user="alice"):
    def measured():
        found = [each for each in records(lab, job_id, user) if each.gpus and not each.ended_by]
        return sum(each.gpus[0].usage.covered_s >= seconds for each in found) == count

    lab.wait_for(measured, f"{count} records of job {job_id}")


def ended(lab, *job_ids):
    lab.wait(*job_ids)
    lab.settle()


def outcome(lab, job_id):
    (row,) = lab.sacct(job_id, "State,ExitCode,DerivedExitCode")
    return row["State"].split()[0], row["ExitCode"], row["DerivedExitCode"]


def steps(lab, job_id):
    rows = lab.sacct(job_id, "JobID,JobName", "--steps")
    return {row["JobID"].partition(".")[2]: row["JobName"] for row in rows if "." in row["JobID"]}


def load(util, mem_mib=2000):
    return f"gpu-load --util {util} --mem-mib {mem_mib} --seconds 3"


def test_one_node_is_recorded_without_a_step_and_the_script_goes_its_way(lab):
    script = f"""
        set -euo pipefail
        gpueff record 2>&1 | cat
        gpueff record
        srun {load(60)}
        wait
        exit 3
    """
    job = lab.sbatch(script, "--gres=gpu:2")
    ended(lab, job)
    assert lab.output(job) == ""
    assert outcome(lab, job) == ("FAILED", "3:0", "0:0")
    assert steps(lab, job) == {"batch": "batch", "0": "gpu-load"}
    (record,) = records(lab, job)
    assert record.ended_by
    assert len(record.gpus) == 2
    for gpu in record.gpus:
        assert gpu.usage.busy_s == pytest.approx(1.8, abs=0.5)
        assert [use.step for use in gpu.steps] == ["0"]
        assert gpu.steps[0].length_s >= 3


def test_nodes_with_unequal_gpus_are_all_recorded_and_no_step_waits(lab):
    script = f"""
        set -e
        gpueff record; gpueff record
        srun true
        srun --exclusive true
        srun --exact --nodes=1 --ntasks=1 --gpus=1 true &
        wait
        srun --ntasks=8 --gpus-per-task=1 {load(50)}
    """
    # With this job beside it, the nodes can give 4, 3 and 1.
    blockers = [
        lab.sbatch("sleep 600", f"--nodelist={node}", f"--gres=gpu:{count}", user="bob")
        for node, count in (("n2", 1), ("n3", 3))
    ]
    for blocker in blockers:
        lab.wait_running(blocker)
    job = lab.sbatch(script, "--nodes=3", "--ntasks=8", "--gpus-per-task=1")
    ended(lab, job)
    lab.run(["scancel", *blockers])
    assert outcome(lab, job) == ("COMPLETED", "0:0", "0:0"), lab.output(job)
    found = records(lab, job)
    assert [(each.node, len(each.gpus)) for each in found] == [("n1", 4), ("n2", 3), ("n3", 1)]
    assert all(gpu.own_attached_s for each in found for gpu in each.gpus)
    assert all(each.ended_by for each in found)


def test_a_warning_signal_ends_no_recorder_and_scancel_ends_all(lab):
    job = lab.sbatch(f"gpueff record; {FOREVER}", *TWO_NODES)
    wait_measured(lab, job, 2)
    for signal in ("USR1", "TERM"):
        lab.run(["scancel", f"--signal={signal}", job], "alice")
    wait_measured(lab, job, 2, records(lab, job)[1].elapsed_s + 2)
    lab.run(["scancel", job], "alice")
    ended(lab, job)
    assert outcome(lab, job)[::2] == ("CANCELLED", "0:0")
    assert [bool(each.ended_by) for each in records(lab, job)] == [True, True]


def test_each_run_of_a_requeued_job_has_its_records(lab):
    script = f'gpueff record; [ -n "$SLURM_RESTART_COUNT" ] && exit; {FOREVER}'
    job = lab.sbatch(script, *TWO_NODES, "--nodelist=n[1-2]", "--requeue")
    wait_measured(lab, job, 2)
    lab.run(["scontrol", "requeue", job])
    lab.wait_for(lambda: lab.states(job) == ["PENDING"], "the requeue")
    lab.settle()
    time.sleep(2)  # slurmd refuses a run that starts in the second in which the last one ended.
    lab.run(["scontrol", "update", f"JobId={job}", "StartTime=now"])
    ended(lab, job)
    found = [(each.node, each.restarts) for each in records(lab, job)]
    assert found[:3] == [("n1", 0), ("n1", 1), ("n2", 0)]
    assert found[3:] in ([], [("n2", 1)])  # On a slow machine the job ends before its step runs.


def test_each_part_of_a_heterogeneous_job_is_its_own_run(lab):
    script = f"""
        #!/bin/bash
        #SBATCH --partition=gpu --gres=gpu:1
        #SBATCH hetjob
        #SBATCH --partition=mig --gres=gpu:2
        gpueff record
        {FOREVER}
    """
    job = lab.sbatch(script)
    second = str(int(job) + 1)
    wait_measured(lab, job, 1)
    lab.wait_for(lambda: any(each.gpus for each in records(lab, second)), "the second part")
    lab.run(["scancel", job], "alice")
    ended(lab, job)
    runs = saved(lab, job) + saved(lab, second)
    assert [run.job.job_id for run in runs] == [f"{job}+0", f"{job}+1"]
    slices = [[gpu.device.slice_profile for gpu in run.records[0].gpus] for run in runs]
    assert slices == [[None], ["1g.10gb", "1g.10gb"]]


def test_array_tasks_on_one_gpus_shards_each_get_their_own_use(lab):
    script = "gpueff record; gpu-load --util 20 --mem-mib ${SLURM_ARRAY_TASK_ID}000 --seconds 3"
    job = lab.sbatch(script, "--partition=shard", "--gres=shard:1", "--array=3,7")
    ended(lab, job)
    for row in lab.sacct(job, "JobID,JobIDRaw"):
        (run,) = saved(lab, row["JobIDRaw"])
        assert run.job.job_id == row["JobID"]
        assert run.records[0].gpus[0].own.mem_peak_mib == int(row["JobID"][-1]) * 1000


def test_started_by_srun_it_outlasts_that_step(lab):
    job = lab.sbatch(f"srun gpueff record; {FOREVER}", *TWO_NODES, "--ntasks-per-node=2")
    wait_measured(lab, job, 2, seconds=2)
    lab.run(["scancel", job], "alice")
    ended(lab, job)
    assert list(steps(lab, job).values()).count("gpueff-watch") == 1


def test_a_death_for_lack_of_gpu_memory_is_marked(lab):
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
    job = lab.sbatch(f"gpueff record; {load(90)}; echo '{error}' >&2; exit 1", "--gres=gpu:1")
    ended(lab, job)
    assert records(lab, job)[0].out_of_memory
    assert "out-of-memory" in json.dumps(lab.runs(job)[0]["findings"])


def test_trouble_is_one_line_at_most_and_never_the_jobs_failure(lab):
    script = "set -e; gpueff record; sleep 1"
    with faults.nvml_missing(lab, "n3"):
        jobs = {
            "no GPU": lab.sbatch(script),
            "cannot save": lab.sbatch(f"export XDG_STATE_HOME=/proc; {script}", "--gres=gpu:1"),
            "not recorded on n3": lab.sbatch(script, *TWO_NODES, "--nodelist=n[2-3]"),
        }
        ended(lab, *jobs.values())
    for words, job in jobs.items():
        assert outcome(lab, job) == ("COMPLETED", "0:0", "0:0")
        # On a slow machine the command has returned before the trouble shows.
        assert [words in line for line in lab.output(job).splitlines()] in ([], [True])
    assert "libnvidia-ml" in records(lab, jobs["not recorded on n3"])[1].problem
