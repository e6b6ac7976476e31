"""The check itself, on the stand-in, from a Python that has the NVML bindings and nothing else."""

import os
import re
import shutil
import subprocess
import sys
import venv

import pynvml
import pytest

from tests.rigs.check_gpu.__main__ import ROOT, passes
from tests.rigs.check_gpu.check import LOADS, slowdown_pct
from tests.rigs.check_gpu.processes import Load
from tests.rigs.standin import H100

SHORT = ["--seconds=1.5", "--pairs=2", "--interval=0.3", "--load=tests.rigs.check_gpu.standin_load"]
NVIDIA_SMI = """
import datetime, os, sys, time, pynvml
sys.stdout.reconfigure(line_buffering=os.environ.get("_STDBUF_O") == "L")  # As C's stdio does.
pynvml.nvmlInit()
gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
print("timestamp, index, utilization.gpu [%], memory.used [MiB]")
while True:
    util = pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu
    used = pynvml.nvmlDeviceGetMemoryInfo(gpu, pynvml.nvmlMemory_v2).used >> 20
    print(f"{datetime.datetime.now():%Y/%m/%d %H:%M:%S.%f}, 0, {util} %, {used} MiB")
    time.sleep(0.17)
"""


@pytest.fixture
def bare_python(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (packages,) = (tmp_path / "bare/lib").glob("python*/site-packages")
    (packages / "pynvml.py").symlink_to(pynvml.__file__)
    return tmp_path / "bare/bin/python"


def check_gpu(python, env, *options):
    words = [python, "-m", "tests.rigs.check_gpu", *options]
    return subprocess.run(words, env=env, cwd=ROOT, capture_output=True, text=True, timeout=300)


def test_the_whole_check(standin, bare_python):
    machine, env = standin([H100()])
    machine.delay("nvmlDeviceGetTemperature", 0.02)
    machine.count_calls()
    nvidia_smi = bare_python.with_name("nvidia-smi")
    nvidia_smi.write_text(f"#!{bare_python}{NVIDIA_SMI}")
    nvidia_smi.chmod(0o755)
    bare_python.with_name("stdbuf").symlink_to(shutil.which("stdbuf"))
    done = check_gpu(bare_python, env | {"PATH": str(bare_python.parent)}, *SHORT)
    out = done.stdout
    assert (done.stderr, "Failed" in out) == ("", False)
    assert done.returncode == ("Missed: " in out)

    def figures(label):
        return [float(n) for n in re.findall(r"[\d.]*\d", re.search(rf"{label}(.*)", out)[1])]

    for name in LOADS:
        true_pct, found_pct, _, smi_pct, *memory_mib = figures(f"\n  {name} ")
        # Loads this short have large edges.
        assert [found_pct, smi_pct] == pytest.approx([true_pct] * 2, abs=10)
        assert memory_mib[0] == memory_mib[1] == memory_mib[3] >= 500
    assert figures("\n  steady ")[0] > 10
    assert figures("Ring's span:") == [71, 12.6]
    assert figures("Ring's clock:")[0] == pytest.approx(2346, abs=5)
    assert figures("Ring when idle:")[0] > 0
    true_pct, any_pct, *_ = figures("GPM's scale:")
    assert any_pct == pytest.approx(true_pct, abs=10)
    assert figures("nvmlDeviceGetTemperature")[1] >= 20
    assert 5 < figures("Peak memory:")[0] < 100
    assert "over 2 pairs; noise" in out
    assert "Devices held open: none" in out
    assert "Holes under load: none in" in out
    assert "Fractions of a percent: " in out
    assert out.count("in 2 samples of 2 processes") == 2
    assert len(figures("\n  one thread ")) == 7
    assert not [name for name in machine.calls() if re.search("Set|Reset|Clear", name)]


def test_an_absurd_counter_costs_no_section_where_structlog_is_absent(standin, bare_python):
    machine, env = standin([H100()])
    machine.override("nvmlDeviceGetPowerUsage", 4e9)
    done = check_gpu(bare_python, env | {"PATH": str(bare_python.parent)}, *SHORT)
    assert ("Failed" in done.stdout, "Traceback" in done.stderr) == (False, False)
    assert "No power: the driver reports absurd values" in done.stdout
    assert "over 2 pairs; noise" in done.stdout


def test_without_a_gpu_it_says_so_and_installs_nothing(standin, tmp_path):
    machine, env = standin()
    machine.fail_init(9)
    done = check_gpu(sys.executable, env | {"XDG_CACHE_HOME": str(tmp_path / "cache")})
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "there is no GPU" in done.stderr
    assert not (tmp_path / "cache").exists()


def test_a_python_without_pytorch_gets_one_line(standin, bare_python):
    done = check_gpu(sys.executable, standin().env, "--python", bare_python)
    assert done.stderr == f"check-gpu: {bare_python} has no PyTorch that sees a GPU\n"


def test_slowdown_and_its_noise():
    assert slowdown_pct([101, 103], [100, 100]) == pytest.approx((2, 2))


def test_the_pytorch_load_keeps_its_duty_cycle_on_the_cpu(monkeypatch):
    python = os.environ.get("TORCH_PYTHON", sys.executable)
    if not passes(python, "import torch"):
        pytest.skip("TORCH_PYTHON names no Python that has PyTorch")
    monkeypatch.chdir(ROOT)
    with Load([python, "-m", "tests.rigs.check_gpu.torch_load", "cpu"], "") as load:
        assert "on cpu" in load.answer().name
        assert load.play(0.5, 0, 1).busy_s == 0
        result = load.play(4, 0.5, 0.5, 64)
        assert load.spin(2, 0.1).busy_s == pytest.approx(0.2, abs=0.1)
    assert result.busy_s == pytest.approx(2, abs=0.5)
    assert result.batches_per_s > 0
