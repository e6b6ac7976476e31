import os

import pytest

from gpueff.reports.job.job_output import ends_with_error, holds_data


@pytest.mark.parametrize(
    "name", ["r.csv", "R.JSON", "a.vcf.gz", "r.tsv.17", "r.csv-17", "l.log.gz"]
)
def test_names_of_data(name):
    assert holds_data(f"/home/a/{name}")


@pytest.mark.parametrize("name", ["slurm-1.out", "r.csv.log", "job.o17", "csv", "x.csv/log", ""])
def test_other_names(name):
    assert not holds_data(name)


@pytest.mark.parametrize(
    ("last", "is_error"),
    [
        (b"ModuleNotFoundError: No module named 'torch'", True),
        (b"[rank0]: Traceback (most recent call last):", True),
        (b"\xff\rRESOURCE_EXHAUSTED: failed to allocate", True),
        (b"slurm_script: line 4: 71 Killed     python train.py", True),
        (b"slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 12:00 DUE TO TIME LIMIT ***", True),
        (b"epoch 9: test error: 0.02, Mean Squared Error: 0.1", False),
        (b"UserWarning: this is deprecated", False),
        (b"ValueError: retried\n" + b"step done\n" * 5000, False),
    ],
    ids=range(8),
)
def test_the_end_of_an_output(tmp_path, last, is_error):
    (tmp_path / "out").write_bytes(b"step done\n" * 5000 + last + b"\n")
    assert ends_with_error(str(tmp_path / "out")) == is_error


def test_only_plain_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert not any(map(ends_with_error, [str(tmp_path / "pipe"), "/dev/zero", "pipe:[7]", ""]))
