"""AutoDetect=nvml, with Slurm's own plugin reading the stand-in.

From 25.11 the Prolog gets UUIDs. Hiding them from gpueff leaves it with positions, as on earlier
releases, and the UUIDs then say whether it resolved those as Slurm does.
"""

import functools

import pytest

from tests.rigs.lab import Node, Site, slurm_version
from tests.rigs.lab.cluster import slurm_prefix
from tests.rigs.lab.install import write_program
from tests.rigs.standin import A100, T4, Slice

AUTODETECT = ["AutoDetect=nvml"]


def split(*profiles, minor):
    """Slurm stops at a card's first empty slot. Instance ids need not follow the slots."""
    slices = (Slice(name, slot=n, gpu_instance_id=13 - 9 * n) for n, name in enumerate(profiles))
    return A100(minor=minor, slices=tuple(slices))


MIXED_CARDS = [T4(minor=2), A100(minor=0), T4(minor=3), A100(minor=1)]
SPLIT_CARDS = [split("3g.40gb", "1g.10gb", minor=2), A100(minor=0), split("1g.10gb", minor=1)]
NODES = [
    Node("same", "gpu:a100:4", AUTODETECT, [A100()] * 4),
    Node("mixed", "gpu:a100:2,gpu:t4:2", AUTODETECT, MIXED_CARDS),
    Node("split", "gpu:1g.10gb:2,gpu:3g.40gb:1,gpu:a100:1", AUTODETECT, SPLIT_CARDS),
]
PROLOG = """\
#!/bin/sh
echo "$CUDA_VISIBLE_DEVICES" > {root}/tmp/uuid-$SLURM_JOB_ID
[ ! -e {root}/tmp/hide-uuids ] || CUDA_VISIBLE_DEVICES=$SLURM_JOB_GPUS
exec {prefix}/hooks/prolog
"""


@pytest.fixture(scope="module")
def detecting(open_lab):
    if slurm_version() < (25, 11) or not (slurm_prefix() / "lib/slurm/gpu_nvml.so").exists():
        pytest.skip("needs GPUEFF_LAB_SLURM_PREFIX to name Slurm 25.11 or later, built with NVML")
    with open_lab(Site(NODES, {"gpu": "Nodes=ALL"})) as lab:
        write_program(lab.root / "prolog", PROLOG.format(root=lab.root, prefix=lab.prefix))
        lab.edit_slurm_conf([f"Prolog={lab.root}/prolog"])
        yield lab


def has_found_its_gpu(lab, job):
    return any("uuid" in path.read_text() for path in lab.prefix.rglob(f"snapshots/{job}.json"))


@pytest.mark.parametrize("told", ["uuids", "positions"])
@pytest.mark.parametrize("node", [node.name for node in NODES])
def test_each_job_is_recorded_on_the_device_that_slurm_means(detecting, node, told):
    lab, hide = detecting, detecting.root / "tmp" / "hide-uuids"
    hide.unlink(missing_ok=True)
    if told == "positions":
        hide.touch()
    jobs = [lab.sbatch("sleep infinity", "-w", node, "--gres=gpu:1") for _ in range(4)]
    for job in jobs:
        lab.wait_running(job)
        lab.wait_for(functools.partial(has_found_its_gpu, lab, job))
    lab.run(["scancel", *jobs])
    lab.wait(*jobs)
    lab.settle()
    meant = [(lab.root / "tmp" / f"uuid-{job}").read_text().strip() for job in jobs]
    assert set(meant) == {device.uuid for device in lab.machine(node).positions}
    assert [gpu["uuid"] for job in jobs for gpu in lab.runs(job)[0]["gpus"]] == meant
