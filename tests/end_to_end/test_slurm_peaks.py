"""gres/gpuutil and gres/gpumem, as Slurm's own NVML plugin gathers them from the stand-in."""

import pytest

from tests.rigs.lab import Node, Site, slurm_version
from tests.rigs.lab.cluster import slurm_prefix
from tests.rigs.standin import A100, Slice

AUTODETECT = ["AutoDetect=nvml"]
SPLIT_CARD = A100(slices=(Slice("1g.10gb", slot=0),))
NODES = [
    Node("n1", "gpu:a100:4", AUTODETECT, [A100()] * 4),
    Node("n2", "gpu:a100:4", AUTODETECT, [A100()] * 4),
    Node("m1", "gpu:1g.10gb:1", AUTODETECT, [SPLIT_CARD]),
]
ONE, TWO = ["--gres=gpu:a100:1"], ["--gres=gpu:a100:2"]
SECONDS = 20  # The driver gives Slurm a mean over its ring of samples, which must have filled.


def load(util, mem_mib):
    return f"gpu-load --util {util} --mem-mib {mem_mib} --seconds {SECONDS}"


# The script and its options; then the truth: the busiest GPU's percent, and the most MiB at once.
JOBS = {
    "one": (load(12, 3072), ONE, 12, 3072),
    "two-gpus": (load(20, 2048), TWO, 20, 4096),
    "two-tasks": (f"srun {load(10, 1024)}", [*ONE, "-n2"], 20, 2048),
    "in-turn": (f"srun {load(30, 1024)}; srun {load(10, 4096)}", ONE, 30, 4096),
    "processes-in-turn": (f"{load(30, 1024)}; {load(10, 4096)}", ONE, 30, 4096),
    "side-by-side": (f"srun --overlap {load(15, 1024)} & {load(15, 2048)}; wait", ONE, 30, 3072),
    "bursts": (f"{load(100, 1024)} --burst 2,2", ONE, 50, 1024),
    "idle": (load(0, 2048), ONE, 0, 2048),
    "unused": ("sleep 3", ONE, 0, 0),
    "slice": (load(90, 1024), ["--gres=gpu:1g.10gb:1"], 90, 1024),
}


@pytest.fixture(scope="module")
def ran(open_lab):
    if slurm_version() < (25, 11) or not (slurm_prefix() / "lib/slurm/gpu_nvml.so").exists():
        pytest.skip("needs GPUEFF_LAB_SLURM_PREFIX to name Slurm 25.11 or later, built with NVML")
    with open_lab(Site(NODES, {"gpu": "Nodes=ALL"}, setup=False, hooks=False)) as lab:
        lab.env.pop("GPUEFF_CONFIG", None)
        ids = {
            name: lab.sbatch(script, "-N1", "--mem=200", "-J", name, *options)
            for name, (script, options, *_) in JOBS.items()
        }
        lab.wait(*ids.values())
        yield lab, ids


def test_every_bound_holds(ran):
    lab, ids = ran
    for run in lab.runs(*ids.values()):
        *_, util_pct, mem_mib = JOBS[run["name"]]
        assert (run["util_pct"], run["findings"]) == (None, [])
        if run["name"] in ("unused", "slice"):
            assert run["util_ceiling_pct"] is run["mem_floor_mib"] is None
        elif run["name"] in ("two-gpus", "idle"):
            assert (run["util_ceiling_pct"], run["mem_floor_mib"]) == (None, mem_mib)
        else:
            assert run["util_ceiling_pct"] >= util_pct - 1, run["name"]
            assert 1024 <= run["mem_floor_mib"] <= mem_mib, run["name"]


def test_one_task_on_one_gpu_gets_its_own_figures(ran):
    lab, ids = ran
    report = lab.gpueff(ids["one"]).stdout
    assert "never seen above 12%" in report
    assert "at least 3.0 GiB" in report
    assert "GPU Efficiency" not in report
    (line,) = (line for line in lab.gpueff().stdout.splitlines() if " one " in line)
    assert line.split()[-4:] == ["<=12%", ">=3.0G", "peaks", "only"]
