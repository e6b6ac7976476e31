from types import SimpleNamespace

import pytest

from gpueff.model.record import Device
from gpueff.slurm.gres import read_node_gres
from gpueff.slurm_hooks.devices.identify import AmbiguousError, job_gpus, visible_gpus
from gpueff.slurm_hooks.devices.selection import requested_gpus


def card(index, minor, name="NVIDIA A100", instance_ids=None):
    uuid = f"MIG-{minor}{instance_ids[0]}" if instance_ids else f"GPU-minor{minor}"
    return SimpleNamespace(
        device=Device(uuid, name, index=index, minor=minor), instance_ids=instance_ids
    )


# NVML's order is the bus's, not that of the device files.
GPUS = [card(0, 2), card(1, 3, "Tesla T4"), card(2, 0), card(3, 1, "Tesla T4")]


@pytest.fixture
def find(tmp_path):
    def find(gres, gres_conf, wanted, gpus=GPUS, order=(), release=None):
        (tmp_path / "slurm.conf").write_text(
            f"NodeName=DEFAULT Gres={gres}\nNodeName=cpu[1-9] Gres=\nNodeName=g[01-20],x\n"
        )
        (tmp_path / "gres.conf").write_text(gres_conf)
        node = read_node_gres(str(tmp_path / "slurm.conf"), "lab", "g07")
        node.release = lambda: release
        found, _ = job_gpus(gpus, wanted.split(","), node, order)
        return ",".join(gpu.device.uuid.removeprefix("GPU-minor") for gpu in found)

    return find


TYPED = "Name=gpu Type=a100 File=/dev/nvidia[0,2]\nName=gpu Type=T4 File=/dev/nvidia[1,3]"


@pytest.mark.parametrize(
    ("gres", "gres_conf", "wanted", "minors"),
    [
        ("gpu:4", "Name=gpu File=/dev/nvidia[0-3]", "0,3", "0,3"),
        ("gpu:2", "Name=gpu File=/dev/nvidia[2-3]", "0", "2"),
        ("gpu:3", "name=GPU file=/dev/nvidia[3,0-1] # /dev/nvidia2 is broken", "0,1,2", "3,0,1"),
        ("gpu:2", "Name=gpu File=/dev/nvidia3\nName=gpu \\\n  File=/dev/nvidia1", "0,1", "3,1"),
        ("gpu:2", 'Name=gpu File="/dev/nvidia3,/dev/nvidia1"', "0,1", "3,1"),
        ("gpu:t4:2,gpu:a100:2", TYPED, "0,1,2,3", "1,3,0,2"),
        ("gpu:a100:1,gpu:t4:2,shard:8", TYPED, "0,1,2", "0,1,3"),
        ("gpu:4", TYPED, "0,1,2,3", "0,2,1,3"),
        (
            "gpu",
            "NodeName=g1 Name=gpu File=/dev/nvidia0\nNodeName=g[05-09] Name=gpu File=/dev/nvidia1",
            "0",
            "1",
        ),
        ("gpu:4", "AutoDetect=nvml", "0,1,2,3", "2,3,0,1"),
        ("gpu:t4:2,gpu:a100:2", "AutoDetect=nvml\n" + TYPED, "0,1,2,3", "2,3,0,1"),
        ("gpu:2", "AutoDetect=nvml\nName=gpu File=/dev/nvidia[1-2]", "0,1", "2,1"),
        ("gpu:t4:2", "AutoDetect=NVML", "0,1", "3,1"),
        ("gpu:4", "AutoDetect=nvidia", "0,1,2,3", "0,1,2,3"),
        (
            "gpu:4",
            "NodeName=g07 AutoDetect=off Name=gpu File=/dev/nvidia[0-3]\nAutoDetect=nvml",
            "0",
            "0",
        ),
        ("gpu:4", "", "GPU-minor3", "3"),
    ],
)
def test_positions(find, gres, gres_conf, wanted, minors):
    assert find(gres, gres_conf, wanted) == minors


def test_an_included_file(find, tmp_path):
    (tmp_path / "gres.lab").write_text("Name=gpu File=/dev/nvidia3")
    assert find("gpu:1", "include gres.%c", "0") == "3"


def test_an_admins_order_wins(find):
    assert find("gpu:2", "AutoDetect=nvml", "1,0", order=["/dev/nvidia1", "GPU-minor0"]) == "0,1"


SPLIT = [card(0, 1, instance_ids=(gi, 0)) for gi in (7, 8, 9)] + [card(1, 0)]


def test_a_slice_by_its_capability_files(find):
    files = "/dev/nvidia1,/dev/nvidia-caps/nvidia-cap201,/dev/nvidia-caps/nvidia-cap202"
    assert find("gpu:1", f"Name=gpu MultipleFiles={files}", "0", SPLIT) == "MIG-17"


def test_where_autodetect_puts_a_whole_gpu_beside_slices_depends_on_the_release(find):
    node = ("gpu:4", "AutoDetect=nvml")
    assert find(*node, "MIG-19,1", SPLIT, release=(23, 2, 6)) == "MIG-19,0"
    assert find(*node, "MIG-19,0", SPLIT, release=(23, 2, 7)) == "MIG-19,0"
    assert find(*node, "MIG-19", SPLIT) == "MIG-19"
    with pytest.raises(AmbiguousError, match="release"):
        find(*node, "0", SPLIT)


@pytest.mark.parametrize(
    ("gres", "gres_conf", "wanted"),
    [
        ("gpu:4", "", "0"),
        ("gpu:4", "Name=gpu File=/dev/nvidia[0-3]", "4"),
        ("gpu:1", "Name=gpu File=/dev/nvidia7", "0"),
        ("gpu:2", "Name=gpu File=/dev/nvidia0\nName=gpu File=/dev/nvidia0", "0,1"),
        ("gpu:8", "AutoDetect=nvml", "0"),
        ("gpu:v100:2", "AutoDetect=nvml", "0"),
        ("gpu:4", "AutoDetect=nvml", "GPU-gone"),
    ],
)
def test_doubt_is_never_a_guess(find, gres, gres_conf, wanted):
    with pytest.raises(AmbiguousError):
        find(gres, gres_conf, wanted)


@pytest.mark.parametrize(
    ("visible", "job_gpus", "expected"),
    [("GPU-a,1", "0,1", ["GPU-a", "1"]), ("", "2", ["2"]), ("NoDevFiles", "", []), ("", "", [])],
)
def test_the_prologs_variables(visible, job_gpus, expected):
    assert requested_gpus(visible, job_gpus) == expected


@pytest.mark.parametrize(
    ("value", "indices"),
    [(None, [0, 1, 2, 3]), ("", []), ("2, 0", [2, 0]), ("1,-1,2", [1]), ("GPU-minor0,9", [2])],
)
def test_cuda_visible_devices(value, indices):
    environ = {} if value is None else {"CUDA_VISIBLE_DEVICES": value}
    assert [gpu.device.index for gpu in visible_gpus(GPUS, environ)] == indices
