import csv
import hashlib

import pytest

from gpueff.model.job import Job
from gpueff.model.job_names import stem
from gpueff.model.workload import kind_of, script_workload, workload_of


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train train_1 train-22 train3 train.007 train_seed42 train-s3 12_train", "train"),
        ("bert_seed=1_ft bert_seed_22_ft bert_ft_20260105-1200 bert_ft_9f8e7d6c", "bert_ft"),
        ("resnet50 resnet50_2 resnet50-seed7", "resnet50"),
        ("llama-7b-run1 llama-7b-run_12", "llama-7b-run"),
        ("md001 md002 md010 md_5", "md"),
        ("cv_fold0_lr_0.01 cv_fold4_lr_1e-3", "cv_fold_lr"),
        ("訓練_1 訓練_2", "訓練"),
    ],
)
def test_counters_and_seeds_are_left_out(names, expected):
    assert {stem(name) for name in names.split()} == {expected}


@pytest.mark.parametrize(
    "names",
    [
        "resnet18 resnet50 resnet-101 resnet_152",
        "llama-7b llama-70b llama-2-7b llama-3-7b llama3.1-8b llama3.2-8b mixtral-8x7b",
        "gpt2 gpt3 vit-b-16 vit-b-32 t5 t6 yolov5 yolov8",
        "ft_bs32 ft_bs256 ft_batch_size=32 ft_batch_size=256 ft_1gpu ft_4gpu ft_fp16 ft_fp32",
        "1ake 4hhb n01 n02",
    ],
)
def test_models_and_sizes_stay_apart(names):
    assert len({stem(name) for name in names.split()} - {None}) == len(names.split())


@pytest.mark.parametrize(
    "name",
    [
        *("wrap", "bash", "sbatch", "interactive", "python3.11", "test_2", "job7", "12345", ""),
        *("batch_script.sh", "sys/dashboard/sys/jupyter", "ondemand/sys/myjobs/default"),
        *("spawner-jupyterhub", "tmpk2_x9abc.sh", "lab_0b9d3c1e-5f6a-4c7d-8e9f-0a1b2c3d4e5f"),
    ],
)
def test_a_generic_name_says_nothing(name):
    assert stem(name) is None


def test_a_scripts_key_is_what_sha256sum_gives():
    expected = hashlib.sha256(b"lab 7 script /home/a/train.sh").hexdigest()[:12]
    assert script_workload("lab", 7, "//home/a/./logs/../train.sh").key == expected


def test_a_run_without_a_submit_line_goes_by_its_name():
    first, second, other_user, no_user = (
        workload_of(Job("lab", "1", 1, uid=uid, name=name))
        for uid, name in ((7, "sweep_1"), (7, "sweep_2"), (8, "sweep_1"), (None, "sweep_1"))
    )
    assert (first, first.label, no_user) == (second, "sweep", None)
    assert other_user.key != first.key


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("0b9d3c1e-5f6a-4c7d-8e9f-0a1b2c3d4e5f", "snakemake"),
        ("snakejob.align.12.sh", "snakemake"),
        ("nf-ALIGN", "nextflow"),
        ("submitit", "submitit"),
        ("sweep", "name"),
        ("wrap", None),
    ],
)
def test_a_tool_shows_in_the_name(name, kind):
    assert kind_of(Job("lab", "1", 1, uid=7, name=name)) == kind


def test_a_real_sites_runs_resemble_the_earlier_ones_of_their_workload(shared_data):
    """A day on NHR@FAU's Alex. Its names are codes, except the generic ones."""
    text = (shared_data / "measurements" / "alex-gpu-jobs.csv").read_text()
    last_pct, gaps = {}, []
    for row in sorted(csv.DictReader(text.splitlines()), key=lambda row: int(row["start"])):
        workload = workload_of(Job("alex", "1", 1, uid=int(row["user"][1:]), name=row["name"]))
        assert (workload is not None) == row["name"][1:].isdecimal()
        if workload and int(row["elapsed_s"]) >= 600 and row["util_mean_pct"]:
            util_pct = float(row["util_mean_pct"])
            gaps += [abs(util_pct - last_pct[workload])] if workload in last_pct else []
            last_pct[workload] = util_pct
    assert len(gaps) >= 50
    assert sum(gap <= 10 for gap in gaps) >= 0.9 * len(gaps)
