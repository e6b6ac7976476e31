"""Which cards a job gets when some are dead, empty or another vendor's, and which stay open."""

import os
import subprocess
import sys

import pytest

from gpueff.base.errors import GpueffError
from gpueff.settings.load import Settings
from gpueff.slurm.conf_files import read_conf
from gpueff.slurm.gres import node_gres
from gpueff.slurm_hooks.devices.library import Nvml
from gpueff.slurm_hooks.devices.selection import measurable, select, select_in_step
from tests.rigs.standin import A100, H100

FILES = "Name=gpu File=/dev/nvidia[0-2]"


@pytest.fixture
def gres(tmp_path):
    def gres(node_line, gres_conf="", release=None):
        (tmp_path / "slurm.conf").write_text(f"NodeName=g1 {node_line}")
        (tmp_path / "gres.conf").write_text(gres_conf)
        lines = (read_conf(str(tmp_path / name)) for name in ("slurm.conf", "gres.conf"))
        found = node_gres(*lines, "g1")
        found.release = lambda: release
        return found

    return gres


def indices(nvml, gres, count=3, order=()):
    """NVML's index at each position, or "lost"."""
    found = [select(nvml, [str(position)], gres, list(order)) for position in range(count)]
    return ["lost" if each.lost else each.gpus[0].index for each in found]


@pytest.mark.parametrize("code", [15, 999])
@pytest.mark.parametrize("dead", [0, 1, 2])
@pytest.mark.parametrize("gres_conf", [FILES, "AutoDetect=nvml", "AutoDetect=nvidia"])
def test_a_dead_card_keeps_its_position(standin, gres, gres_conf, dead, code):
    machine, _ = standin([A100()] * 3, in_process=True)
    node = gres("Gres=gpu:3", gres_conf)
    with Nvml() as nvml:
        healthy = indices(nvml, node)
        machine.lose(dead, code)
        assert indices(nvml, node) == ["lost" if index == dead else index for index in healthy]


def test_a_dead_card_that_the_driver_no_longer_counts(standin, gres):
    machine, _ = standin([A100(minor=n) for n in range(3)], in_process=True)
    machine.quirk("unlisted", device=1)
    detected = gres("Gres=gpu:3", "AutoDetect=nvml")
    with Nvml() as nvml:
        assert indices(nvml, gres("Gres=gpu:3", FILES)) == [0, "lost", 1]
        assert select(nvml, [machine.gpus[1].uuid], detected, []).lost
        with pytest.raises(GpueffError, match="Slurm counts 3 GPUs on the node and NVML 2"):
            indices(nvml, detected)


def test_a_dead_card_by_uuid_in_a_whole_node_and_in_a_step(standin, gres):
    machine, _ = standin([A100()] * 2, in_process=True)
    machine.lose(0)
    step = {"CUDA_VISIBLE_DEVICES": machine.gpus[0].uuid}
    with Nvml() as nvml:
        named = select_in_step(nvml, Settings(), step, "g1")
        whole = select(nvml, [], gres(""), [])
    assert (named.gpus, [gpu.lost for gpu in named.lost]) == ([], [True])
    assert ([gpu.index for gpu in whole.gpus], len(whole.lost)) == ([1], 1)


def test_an_order_that_leaves_out_a_gpu_is_not_used(standin, gres):
    standin([A100()] * 3, in_process=True)
    node = gres("Gres=gpu:3", FILES)
    with Nvml() as nvml:
        assert indices(nvml, node, order=["/dev/nvidia1", "/dev/nvidia2"]) == indices(nvml, node)


@pytest.mark.parametrize(
    ("count", "release", "expected"),
    [(3, (24, 5, 8), [1, 2, 3]), (3, (24, 11, 0), [0, 1, 2]), (4, (22, 5, 8), [0, 1, 2])],
)
def test_a_card_in_mig_mode_without_instances(standin, gres, count, release, expected):
    standin([A100(minor=n, mig_mode=n == 0) for n in range(4)], in_process=True)
    with Nvml() as nvml:
        assert indices(nvml, gres(f"Gres=gpu:a100:{count}", "AutoDetect=nvml", release)) == expected


def test_only_the_kept_cards_stay_open(standin):
    machine, _ = standin([A100(), H100(slices=["3g.40gb"] * 2), A100()], in_process=True)
    machine.load(machine.gpus[1].slices[1], mem_mib=2000)
    with Nvml() as nvml:
        (kept,) = nvml.keep_only(nvml.gpus()[2:3])
        assert machine.open_cards() == [1]
        assert (kept.uuid, kept.read().mem_mib) == (machine.gpus[1].slices[1].uuid, 2000)


@pytest.mark.parametrize(
    ("node_line", "gres_conf", "vendor"),
    [
        ("Gres=gpu:mi250:2", "", "AMD"),
        ("Gres=gpu:amd_instinct_mi300x:2", "Name=gpu File=/dev/dri/renderD[128-129]", "AMD"),
        ("Gres=gpu:2", "AutoDetect=rsmi", "AMD"),
        ("Gres=gpu:2", "Name=gpu File=/dev/dri/renderD[128-129] Flags=amd_gpu_env", "AMD"),
        ("Features=epyc,mi300a", "", "AMD"),
        ("Gres=gpu:2", "AutoDetect=oneapi", "Intel"),
    ],
)
def test_other_vendors_are_named(gres, node_line, gres_conf, vendor):
    with pytest.raises(GpueffError, match=f"^{vendor} GPUs are not measured$"):
        measurable(["0"], gres(node_line, gres_conf))


def test_an_amd_cpu_or_neighbour_hides_no_nvidia_gpu(gres):
    assert measurable(["0"], gres("Gres=gpu:a100_amd:3 Features=amd,milan", FILES)) == ["0"]
    lines = "Name=gpu Type=t4 File=/dev/nvidia0\nName=gpu Type=mi100 File=/dev/dri/renderD128"
    mixed = gres("Gres=gpu:mi100:1,gpu:t4:1", lines)
    assert measurable(["0", "1"], mixed) == ["1"]
    with pytest.raises(GpueffError, match="AMD"):
        measurable(["0"], mixed)


def complaint(**environ):
    """What `gpueff run` says of a machine where NVML cannot be used."""
    command = [sys.executable, "-m", "gpueff", "run", "--", "sleep", "0.1"]
    done = subprocess.run(command, env=os.environ | environ, capture_output=True, text=True)
    assert done.returncode == 0
    return " ".join((done.stdout + done.stderr).split())


def test_a_library_that_is_there_but_does_not_load(tmp_path):
    (tmp_path / "libnvidia-ml.so.1").write_text("cut")
    said = complaint(LD_LIBRARY_PATH=str(tmp_path))
    assert "does not load" in said
    assert "file too short" in said


@pytest.mark.parametrize(
    ("file", "cure"), [("pynvml/__init__.py", "pip uninstall pynvml"), ("pynvml.py", "reinstall")]
)
def test_old_bindings_under_the_same_name(tmp_path, file, cure):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("class NVMLError(Exception): pass")
    assert cure in complaint(PYTHONPATH=str(tmp_path))


def test_bindings_of_12_535_lack_calls_that_the_recorder_makes(tmp_path):
    (tmp_path / "pynvml.py").write_text("def nvmlDeviceGetCurrentClocksEventReasons(handle): pass")
    assert "reinstall" in complaint(PYTHONPATH=str(tmp_path))


@pytest.mark.parametrize(("closed", "minors"), [("nvidia0", [1]), ("nvidia2", [])])
def test_a_task_that_is_told_of_a_card_which_its_cgroup_closes_takes_the_one_it_sees(
    standin, gres, tmp_path, monkeypatch, closed, minors
):
    """If the card that Slurm names is open and NVML lacks it, that card is lost."""
    standin([A100(minor=1)], in_process=True)
    for minor in range(3):
        (tmp_path / f"nvidia{minor}").touch()
    gres("Gres=gpu:3", f"Name=gpu File={tmp_path}/nvidia[0-2]")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    monkeypatch.setattr(os, "access", lambda path, _: not path.endswith(closed))
    with Nvml() as nvml:
        chosen = select_in_step(nvml, Settings(), {"SLURM_STEP_GPUS": "0"}, "g1")
    assert [gpu.device.minor for gpu in chosen.gpus] == minors
