"""`gpueff fix` against the real sbatch and srun."""

import os
import random

import pytest

from tests.rigs.lab import SLICE_TYPE, Site, a100_node, mig_node
from tests.rigs.lab.helpers import finished, load

SITE = Site(
    [a100_node("n1", features="a100,ib"), mig_node("m1")],
    {"gpu": "Nodes=n1", "mig": "Nodes=m1"},
    settings={"advice": {"min_elapsed_s": 2}, "recorder": {"interval_s": 1}},
)
WORK = load(seconds=5)
SCRIPT = f"""#!/bin/bash
#SBATCH -p gpu -t 10 --gpus=a100:1  # one GPU
#SBATCH -C a100 -w n1 --mem=2G
srun --gpus=a100:1 {WORK}
"""


def write(lab, name, text):
    lab.run(["sh", "-c", 'cat >"$0"; chmod 750 "$0"', name], "alice", input=text)
    return lab.home("alice") / name


def submit(lab, *words):
    return lab.run(["sbatch", "--parsable", *words], "alice").stdout.strip()


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        write(lab, "train.sh", SCRIPT)
        write(lab, "typed.sh", SCRIPT)
        lab.first, lab.typed = submit(lab, "train.sh"), submit(lab, "-G", "a100:1", "typed.sh")
        finished(lab, lab.first)
        finished(lab, lab.typed)
        yield lab


def test_the_fixed_script_runs_on_the_slice(lab):
    path = lab.home("alice") / "train.sh"
    shown = lab.gpueff("fix", "train.sh")
    assert f"+srun --gpus={SLICE_TYPE}:1 {WORK}" in shown.stdout
    assert path.read_text() == SCRIPT
    assert lab.gpueff("fix", "./train.sh", "--write").stdout.count("\n+") == 4
    assert os.stat(path).st_mode & 0o777 == 0o750
    assert "already follows" in lab.gpueff("fix", "train.sh", "--write").stderr
    job_id = submit(lab, "train.sh")
    lab.wait(job_id)
    assert lab.sacct(job_id, "State,NodeList") == [{"State": "COMPLETED", "NodeList": "m1"}]


@pytest.mark.parametrize(
    ("name", "text", "job", "said"),
    [
        ("typed.sh", SCRIPT, False, "line 2: Job 2 got --gpus from sbatch's command line"),
        ("new.sh", SCRIPT, False, "no finished GPU job of new.sh"),
        ("big.sh", SCRIPT.replace("-t 10", "--mincpus=999"), True, "did not pass `sbatch --test"),
    ],
    ids=["command line", "no runs", "refused"],
)
def test_nothing_is_written_where_it_is_not_safe(lab, name, text, job, said):
    path = write(lab, name, text)
    done = lab.gpueff("fix", name, "--write", *(["--job", lab.first] if job else []), check=False)
    assert (done.returncode, done.stdout, path.read_text()) == (1, "", text)
    assert said in done.stderr


@pytest.mark.parametrize("seed", range(4))
def test_sbatch_reads_the_advised_request_from_any_spelling(lab, seed):
    rng = random.Random(seed)
    spellings = [
        ["-p gpu", "-pgpu", "--part 'gpu'", ""],
        ["-G1", "--gres gpu:a100:1", "--gpus-per-node=a100:1", '--gpus-per-task="1" -n1'],
        ["-C a100", "--constraint='a100|v100'", "--nodelist n1"],
        ["-J 'a # -G2'", '--job-name=a" # -G2"'],
    ]
    options = rng.sample([rng.choice(each) for each in spellings], len(spellings))
    between = [" ", "\t", "\n#SBATCH ", " # -p cpu\n\n# text\n#SBATCH\t"]
    header = "".join(option + rng.choice(between) for option in options)
    rest = "\ntrue\n#SBATCH --gpus=4"
    path = write(lab, "any.sh", f"#!/bin/sh\n#SBATCH {header}{rest}")
    lab.gpueff("fix", "any.sh", "--job", lab.first, "--write")
    assert path.read_text().endswith(rest)
    job_id = submit(lab, "--hold", "any.sh")
    shown = lab.run(["scontrol", "show", "job", job_id]).stdout
    lab.run(["scancel", job_id])
    for part in ("JobName=a # -G2", "Partition=mig", f"gpu:{SLICE_TYPE}:1", "Features=(null)"):
        assert part in shown
    assert "TresPerJob" not in shown


def test_each_mended_srun_starts(lab):
    steps = ["--gres=gpu:1", "-G 1", "--gpus-per-task=a100:1 -n1", "--gpus-per-node a100:1"]
    steps += ["--gres=gpu:a100:1 -p gpu -C a100 -w n1"]
    lines = "".join(f"srun {options} true\n" for options in steps)
    write(lab, "steps.sh", f"#!/bin/sh\n#SBATCH -G a100:1\nset -e\n{lines}")
    lab.gpueff("fix", "steps.sh", "--job", lab.first, "--write")
    job_id = submit(lab, "steps.sh")
    lab.wait(job_id)
    assert lab.sacct(job_id, "State") == [{"State": "COMPLETED"}], lab.output(job_id)
