"""What the real sbatch leaves in sacct and in the queue names the workload, and keeps no secret."""

import pytest

from gpueff.model.workload import script_workload
from gpueff.settings.recording import Slurm
from gpueff.slurm import step
from gpueff.slurm.sacct import FIELDS, new_delimiter, parse_rows
from tests.rigs.lab import Node, Site
from tests.rigs.lab.sandbox import USERS

pytestmark = pytest.mark.lab

UUID = "0b9d3c1e-5f6a-4c7d-8e9f-0a1b2c3d4e5f"
# What is typed in "my work", and the label that it must get.
SUBMISSIONS = {
    "train.sh": "train.sh",
    "-J 'other name' ./train.sh --token hunter2": "train.sh",
    "--export='ALL,KEY=a hunter2' --comment 'b hunter2' -J x \"$PWD/train.sh\"": "train.sh",
    "--array=4 '../my work/train.sh' hunter2": "train.sh",
    "-J sweep_seed3 --wrap 'echo hunter2 train.sh'": "sweep",
    "-J sweep_seed4 < train.sh": "sweep",
    f'-J {UUID} --comment rule_align_wildcards_a -D "$PWD" --wrap true': "align",
    "--wrap true": None,
    "-J sys/dashboard/sys/jupyter < train.sh": None,
}


@pytest.fixture(scope="module")
def plain(open_lab):
    nodes = [Node("n1", "gpu:t4:1"), Node("n2", "gpu:t4:1")]
    site = Site(nodes=nodes, partitions={"gpu": "Nodes=n[1-2]"}, hooks=False)
    with open_lab(site) as lab:
        script = "mkdir 'my work' && printf '#!/bin/sh\\ntrue\\n' > 'my work/train.sh'"
        lab.run(script, "alice")
        yield lab


def submit(lab, arguments):
    return lab.run(f"cd 'my work' && sbatch --parsable {arguments}", "alice").stdout.strip()


def jobs_in_sacct(lab, job_ids, count):
    mark = new_delimiter()
    command = ["sacct", "-npX", f"--delimiter={mark}", "-o", ",".join(FIELDS), "-j", job_ids]

    def named():
        jobs = [row.job for row in parse_rows(lab.run(command).stdout, mark)]
        jobs.sort(key=lambda job: (job.base_id, job.component))
        return len(jobs) == count and all(job.uid for job in jobs) and jobs

    return lab.wait_for(named)


def test_sacct_and_the_queue_name_the_same_workloads(plain, monkeypatch):
    ids = [submit(plain, f"--begin=now+1hour {arguments}") for arguments in SUBMISSIONS]
    plain.run(["scancel", *ids])
    jobs = jobs_in_sacct(plain, ",".join(ids), len(ids))

    assert [job.workload and job.workload.label for job in jobs] == list(SUBMISSIONS.values())
    script = script_workload("lab", USERS["alice"], f"{plain.home('alice')}/my work/train.sh")
    assert {job.workload for job in jobs[:4]} == {script}
    assert jobs[2].command_line_options == ["parsable", "begin", "export", "comment", "job-name"]
    assert "hunter2" not in repr(jobs)

    def in_lab(_, program, *options):
        return plain.run([program, *options, "--states=all"]).stdout

    monkeypatch.setattr("gpueff.slurm.control.run", in_lab)
    in_queue = [step.running_workload(Slurm(), "lab", job.job_id_raw) for job in jobs]
    assert in_queue == [job.workload for job in jobs]


def test_each_part_of_a_heterogeneous_job_is_a_workload(plain):
    # It has to start: until then, Slurm 24.11's accounting does not join the parts.
    job_id = submit(plain, "-n1 : -n1 --gres=gpu:1 train.sh")
    jobs = jobs_in_sacct(plain, job_id, 2)
    assert [job.workload.label for job in jobs] == ["train.sh", "train.sh+1"]
