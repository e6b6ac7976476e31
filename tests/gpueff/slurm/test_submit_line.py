import random

import pytest

from gpueff.model.workload import named_workload, script_workload
from gpueff.slurm.submit_line import read_submission

HOME = "/home/alice/my work"
TRAIN = script_workload("lab", 7, f"{HOME}/train.sh")


def workload(line, name="exp", work_dir=HOME, component=0):
    return read_submission("lab", 7, name, line, work_dir, component).workload


@pytest.mark.parametrize(
    ("line", "name", "work_dir"),
    [
        ("sbatch train.sh", "train.sh", HOME),
        ("/usr/bin/sbatch ./train.sh other.sh --wrap 3", "exp", HOME),
        (f"sbatch -p gpu {HOME}//train.sh", "exp", HOME),
        (f"sbatch {HOME}/train.sh", "exp", "/tmp"),
        (f"sbatch -o out.log {HOME}/train.sh", "exp", "/tmp"),
        ("sbatch my work/train.sh", "train.sh", "/home/alice"),
        ("sbatch -o out.log my work/train.sh", "train.sh", "/home/alice"),
        ("sbatch ../train.sh", "exp", f"{HOME}/logs"),
        ("sbatch -J a b.sh train.sh", "a b.sh", HOME),
        ("sbatch -J train.sh train.sh", "train.sh", HOME),
        ("sbatch --comment like old.sh train.sh", "train.sh", HOME),
        ("sbatch --comment two more words --exclusive train.sh", "exp", HOME),
        ("sbatch --comment  --array=1-9 train.sh", "exp", HOME),
        ("sbatch --export=ALL,A=x B=y.sh train.sh", "exp", HOME),
        ("sbatch -o my logs/%j.out train.sh", "exp", HOME),
        ("sbatch --site-option value train.sh", "exp", HOME),
        ("sbatch -D runs/3 train.sh", "exp", f"{HOME}/runs/3"),
        (f"sbatch --chdir=/scratch {HOME}/train.sh", "exp", "/scratch"),
        ("sbatch -N1 : -N2 train.sh", "exp", HOME),
    ],
)
def test_one_script_however_it_is_submitted(line, name, work_dir):
    assert workload(line, name, work_dir) == TRAIN


@pytest.mark.parametrize(
    ("line", "name", "label"),
    [
        ("sbatch go hunter2 config.py", "exp", "go"),
        ("sbatch go hunter2 inner.sh", "exp", "go"),
        ("sbatch -p gpu -J exp go", "exp", "go"),
        ("sbatch --export=ALL go", "go", "go"),
        ("sbatch --export=ALL go", "exp", "exp"),
        ("sbatch --export=ALL go train.py", "go", "go"),
        ("sbatch my first try.sh 3", "my first try.sh", "my first try.sh"),
        ("sbatch my train.sh", "exp", "my train.sh"),
        ("sbatch run.sh", "test", "run.sh"),
    ],
)
def test_labels(line, name, label):
    assert workload(line, name).label == label


def test_the_same_name_elsewhere_is_another_workload():
    others = [
        workload("sbatch train.sh", work_dir="/home/alice/exp1"),
        workload("sbatch train.sh", work_dir="/home/alice/exp2"),
        workload("sbatch -N1 : -N2 train.sh", component=1),
        workload("sbatch -J train.sh --wrap true", "train.sh"),
        script_workload("lab", 8, f"{HOME}/train.sh"),
        script_workload("other", 7, f"{HOME}/train.sh"),
    ]
    assert len({each.key for each in (TRAIN, *others)}) == 7


def test_a_directory_for_each_run_does_not_split_a_script():
    first, second = (
        workload(f"sbatch -D /scratch/run_{n} train.sh", work_dir=f"/scratch/run_{n}")
        for n in (1, 2)
    )
    assert (first, first.label) == (second, "train.sh")


@pytest.mark.parametrize(
    "line",
    [
        "sbatch --wrap bash train.sh",
        "sbatch --wrap=./train.sh -G1",
        "sbatch --comment runs train.py --wrap true",
        "sbatch -p gpu",
        "sbatch /dev/stdin",
        "sbatch /dev/fd/63",
        "sbatch /tmp/tmpk2_x9abc.sh",
        "sbatch /tmp/tmp.Ab3dE6gH9j",
        "srun -G1 ./train.sh",
        "salloc",
        "",
    ],
)
def test_without_a_lasting_script_the_name_counts(line):
    assert workload(line, "sweep_seed3") == named_workload("lab", 7, "sweep")
    assert workload(line, "wrap") is None


def test_a_session_of_open_ondemand_is_no_workload():
    assert workload("sbatch job_script_content.sh", "sys/dashboard/sys/jupyter") is None


def test_nextflow_tasks_go_by_process():
    names = ["nf-RNA_ALIGN_(1)", "nf-RNA_ALIGN_(liver_(2))", "nf-RNA_ALIGN", "nf-RNA_COUNT_(1)"]
    *same, other = (workload("sbatch .command.run", n, f"/work/{len(n)}") for n in names)
    assert {(each.key, each.label, each.kind) for each in same} == {
        (named_workload("lab", 7, names[0]).key, "RNA_ALIGN", "nextflow")
    }
    assert other.key != same[0].key


def test_only_the_names_of_sbatchs_own_options_are_kept():
    line = "sbatch -G1 --part=gpu --hunter2 --comment a b -t 5 train.sh --mem=1G"
    found = read_submission("lab", 7, "exp", line, HOME)
    assert found.options == ("gpus", "partition", "comment", "time")


def test_no_secret_is_kept():
    rng = random.Random(5)
    secrets = ["hunter2", "a hunter2", "a hunter2 b", "a --hunter2", "x/y z/hunter2", "a\nhunter2"]
    holders = ["--export=ALL,KEY={}", "--export KEY={}", "--comment {}", "--site-token {}"]
    ends = ["train.sh {}", "go {}", "go --token {}", "--wrap curl {}", "--wrap={}", ""]
    for _ in range(2000):
        parts = [
            "sbatch",
            *rng.sample([*holders, "-G 1", "-H"], rng.randrange(4)),
            rng.choice(ends),
        ]
        line = " ".join(part.format(rng.choice(secrets)) for part in parts).strip()
        assert "hunter2" not in repr(read_submission("lab", 7, "exp", line, HOME)), line


def snakemake(rule, sample, run_id, request):
    """As sacct showed Snakemake 9.27 with its Slurm executor 2.8; the command is shortened."""
    line = (
        f"sbatch --parsable --job-name {run_id} --output /home/alice/smk/.snakemake/slurm_logs"
        f"/rule_{rule}/{sample}/%j.log --export=ALL --comment rule_{rule}_wildcards_{sample}"
        f" -A physics -t 10 --mem 1000 --cpus-per-task=1 -D /home/alice/smk {request}"
        " --wrap=/venv/bin/python3 -m snakemake --snakefile '/home/alice/smk/Snakefile'"
        f" --target-jobs '{rule}:s={sample}' --allowed-rules {rule} --cores 'all' --attempt 1"
    )
    return workload(line, run_id, "/home/alice/smk")


def test_snakemake_jobs_go_by_rule():
    one, two = "b41d5571-1691-453e-b353-3196ab2eb2ba", "8b07708c-0de0-44a1-9bca-963cbee0626a"
    first = snakemake("train_model", "a", one, "-p gpu --gpus=a100:1")
    assert (first.label, first.kind) == ("train_model", "snakemake")
    assert snakemake("train_model", "b c", f"lab_{two}", "-p mig --gres=gpu:1g.10gb:1") == first
    assert snakemake("train_model2", "a", one, "-p gpu --gpus=a100:1").key != first.key


def test_submitit_jobs_go_by_name_or_else_by_folder():
    def submitit(name, folder, file_id="5c311397ed0548808820ddd8d2d1fabf"):
        """As sacct showed submitit 1.5.4."""
        return workload(f"sbatch {HOME}/{folder}/.submission_file_{file_id}.sh", name)

    first = submitit("embed_seed3", "logs")
    assert (first.label, first.kind) == ("embed", "submitit")
    assert submitit("embed_seed4", "more", "d6a59b3ab4474e3db0984c028a959728") == first
    unnamed = submitit("submitit", "multirun/2026-01-05/12-30-00/.submitit")
    assert unnamed == submitit("submitit", "multirun/2026-01-06/09-00-59/.submitit")
    assert unnamed.key not in (first.key, submitit("submitit", "logs").key)
