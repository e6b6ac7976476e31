from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.model.peaks import Peaks
from gpueff.settings.recording import Slurm
from gpueff.slurm.peaks import drop_faulty_peaks
from tests.gpueff.slurm.test_sacct import JOB, parse, step
from tests.rigs.lab.install import write_program

ONE_GPU = "cpu=4,gres/gpu=1,gres/gpu:a100=1"


def usage(util, mem_mib):
    return f"cpu=00:01:00,gres/gpumem={mem_mib << 20},gres/gpuutil={util},mem=1000"


def used(name, *tasks, start=1000, seconds=100, **fields):
    """A step whose tasks have these peaks of utilization and MiB."""
    columns = list(zip(*tasks, strict=True))
    peaks = {"TRESUsageInTot": usage(*map(sum, columns))}
    peaks["TRESUsageInMax"] = usage(*map(max, columns))
    return step(name, Start=str(start), ElapsedRaw=str(seconds), **peaks | fields)


def job_of(*steps, gpus=ONE_GPU, **fields):
    (row,) = parse(JOB | {"NodeList": "g1", "AllocTRES": gpus} | fields, *steps)
    return row.job


LIGHT = used("batch", (12, 3072))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([LIGHT, used("extern", (0, 0))], Peaks(12, 3072, 3072, 4)),
        ([used("0", (10, 100), (30, 200))], Peaks(40, 200, 300, 4)),
        ([used("0", (10, 100)), used("1", (30, 50), start=1100)], Peaks(30, 100, 100, 4)),
        ([used("0", (10, 100)), used("1", (30, 50), start=1099)], Peaks(40, 100, 150, 4)),
        ([used("0", (380, 100))], Peaks(100, 100, 100, 4)),
        ([used("0", (0, 100))], Peaks(None, 100, 100, 4)),
        ([used("batch", (0, 0))], None),
        ([step("batch", TRESUsageInTot="mem=5")], None),
        ([used("0", (50, 100), TRESUsageInTot=usage(0, 0))], Peaks(None, 100, None, 4)),
        ([LIGHT, step("0", ElapsedRaw="90")], Peaks(None, 3072, None, 4)),
        ([used("0", (5, (1 << 44) - 1))], Peaks(5, None, None, 4)),
    ],
    ids=[
        *("one task", "two tasks", "steps in turn", "steps side by side", "above 100", "slice"),
        *("zeros", "not gathered", "total of the last poll", "lost step", "wrapped counter"),
    ],
)
def test_steps_give_bounds(steps, expected):
    assert job_of(*steps).peaks == expected


@pytest.mark.parametrize(
    "gpus", ["gres/gpu:nvidia_a100_80gb_pcie_1g.10gb=1", "gres/gpu:a100_mig=1", "gres/shard=2"]
)
def test_a_part_of_a_gpu_has_no_bounds(gpus):
    assert job_of(LIGHT, gpus=gpus).peaks is None


def test_a_running_job_has_no_bounds():
    assert job_of(LIGHT, End="Unknown").peaks is None


@pytest.mark.parametrize(("gpus", "util"), [("gres/gpu:mi250=1", 12), ("gres/gpu=1", 0)])
def test_amd_and_what_may_be_a_slice_have_no_ceiling(gpus, util):
    assert job_of(used("0", (util, 100)), gpus=gpus).peaks == Peaks(None, 100, 100, 4)


def test_several_gpus_have_only_a_floor():
    assert job_of(LIGHT, gpus="gres/gpu:a100=2").peaks == Peaks(None, 3072, None, 4)


@pytest.mark.parametrize(("release", "is_kept"), [("23.02.5", False), ("23.02.6", True)])
def test_what_a_release_got_wrong_is_dropped(tmp_path, release, is_kept):
    write_program(tmp_path / "sacct", f"#!/bin/sh\necho slurm {release}\n")
    job = job_of(LIGHT)
    drop_faulty_peaks(Slurm(bin_dir=str(tmp_path)), [job])
    assert bool(job.peaks) == is_kept


def test_rows_that_slurm_25_11_wrote():
    """They are of the jobs in tests/end_to_end/test_slurm_peaks.py."""
    header, *lines = Path(__file__).with_name("peaks-25.11.txt").read_text().splitlines()
    rows = parse(*(dict(zip(header.split("|"), line.split("|"), strict=True)) for line in lines))
    assert {row.job.name: row.job.peaks for row in rows} == {
        "one": Peaks(12, 3072, 3072, 1),
        "two-gpus": Peaks(None, 4096, None, 1),
        "two-tasks": Peaks(20, 1024, 2048, 1),
        "in-turn": Peaks(30, 4096, 4096, 1),
        "processes-in-turn": Peaks(30, 4096, 4096, 2),
        "side-by-side": Peaks(30, 2048, 3072, 1),
        "bursts": Peaks(53, 1024, 1024, 1),
        "idle": Peaks(None, 2048, 2048, 1),
        "unused": None,
        "slice": None,
    }


POLLS = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9000)), min_size=1, max_size=4)


@given(st.lists(st.tuples(st.integers(0, 5), POLLS), min_size=1, max_size=4))
def test_the_bounds_hold_for_what_steps_did_together(steps):
    rows, moments = [], {}
    for number, (start, polls) in enumerate(steps):
        peak = tuple(map(max, zip(*polls, strict=True)))
        rows.append(used(str(number), peak, start=1000 + start, seconds=len(polls)))
        for moment, poll in enumerate(polls, start):
            moments.setdefault(moment, []).append(poll)
    peaks = job_of(*rows).peaks
    most_util = max(sum(util for util, _ in polls) for polls in moments.values())
    most_mib = max(sum(mib for _, mib in polls) for polls in moments.values())
    if most_util:
        assert peaks.util_ceiling_pct >= min(100, most_util)
    else:
        assert peaks.util_ceiling_pct is None
    assert peaks.mem_floor_mib <= most_mib <= peaks.mem_ceiling_mib
