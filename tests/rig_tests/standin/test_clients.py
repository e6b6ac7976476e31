"""The stand-in with other processes: NVML clients, gpustat, nvitop and gpu-load."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pynvml as nv
import pytest

from tests.rigs.lab import wait_for
from tests.rigs.standin import A100, DRIVER_470_LACKS, H100, K80, Slice, build, read_log

STANDIN = Path(__file__).parents[2] / "rigs" / "standin"
OPEN = "from pynvml import *; nvmlInit(); gpu = nvmlDeviceGetHandleByIndex(0); "


def python(env, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, cwd=STANDIN.parents[2])


@contextmanager
def running(env, *arguments):
    with subprocess.Popen([sys.executable, *arguments], env=env) as process:
        try:
            yield process
        finally:
            process.kill()


def test_build_is_cached(tmp_path):
    library = build(tmp_path) / "libnvidia-ml.so.1"
    built = library.stat().st_mtime_ns
    assert build(tmp_path) == tmp_path
    assert library.stat().st_mtime_ns == built


def test_old_driver_lacks_symbols(standin):
    _, env = standin([K80()], driver="470.256.02", without=DRIVER_470_LACKS)
    code = "print(nvmlSystemGetDriverVersion(), nvmlDeviceGetComputeRunningProcesses_v2(gpu)); "
    result = python(env, "-c", OPEN + code + "nvmlDeviceGetComputeRunningProcesses(gpu)")
    assert result.stdout == "470.256.02 []\n"
    assert "NVMLLibraryMismatchError" in result.stderr


def test_failing_init(standin, tmp_path):
    machine, env = standin()
    machine.fail_init(18)
    assert "LibRmVersionMismatch" in python(env, "-c", OPEN).stderr
    assert "DriverNotLoaded" in python(env | {"NVML_STANDIN_DIR": str(tmp_path)}, "-c", OPEN).stderr


def test_calls_are_counted_and_holders_seen(standin):
    machine, _ = standin(in_process=True)
    machine.count_calls()
    nv.nvmlInit()
    for index in (0, 0, 1):
        nv.nvmlDeviceGetPowerUsage(nv.nvmlDeviceGetHandleByIndex(index))
    held = machine.in_use(), machine.in_use(os.getpid()), machine.in_use(os.getpid() + 1)
    nv.nvmlShutdown()
    assert (*held, machine.in_use()) == (True, True, False, False)
    assert machine.calls()["nvmlDeviceGetPowerUsage"] == 3
    assert machine.calls(device=1)["nvmlDeviceGetPowerUsage"] == 1
    assert not machine.calls(pid=os.getpid() + 1)


def test_nvml_does_not_survive_a_fork(standin):
    code = OPEN + "import os; os.wait() if os.fork() else nvmlDeviceGetCount()"
    assert "Uninitialized" in python(standin().env, "-c", code).stderr


@pytest.mark.parametrize("ignore_signals", [False, True])
def test_hang(standin, ignore_signals):
    machine, env = standin()
    machine.count_calls()
    hang = machine.hang("nvmlDeviceGetPowerUsage", ignore_signals=ignore_signals)
    with running(env, "-c", OPEN + "nvmlDeviceGetPowerUsage(gpu)") as client:
        wait_for(lambda: machine.calls()["nvmlDeviceGetPowerUsage"])
        if ignore_signals:
            status = Path(f"/proc/{client.pid}/status")
            wait_for(lambda: "SigBlk:\t0000000000000000" not in status.read_text())
            client.terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                client.wait(0.2)
            hang.stop()
        else:
            client.terminate()
        assert client.wait(60) == -signal.SIGTERM


def test_delay(boot):
    machine, gpu, _ = boot()
    machine.delay("nvmlDeviceGetName", 0.05)
    start = time.monotonic()
    assert nv.nvmlDeviceGetName(gpu) == "NVIDIA A100-SXM4-80GB"
    assert time.monotonic() - start >= 0.05


def test_gpustat_and_nvitop_show_the_load(standin):
    # nvitop stops at the first empty slot.
    machine, env = standin([A100(), H100(slices=["3g.40gb", Slice("1g.10gb", slot=1)])])
    machine.set_clock(behind_s=0)  # nvitop takes its cursor from the wall's clock.
    machine.load(0, 37, 4096, power_w=123, pid=os.getpid(), start=time.monotonic() - 20)
    machine.load(machine.gpus[1].slices[1], 50, 2000)
    gpu = json.loads(python(env, "-m", "gpustat", "--json").stdout)["gpus"][0]
    assert (gpu["utilization.gpu"], gpu["memory.used"], gpu["power.draw"]) == (37, 4096, 123)
    assert [(p["pid"], p["gpu_memory_usage"]) for p in gpu["processes"]] == [(os.getpid(), 4096)]
    shown = " ".join(python(env, "-m", "nvitop", "--once").stdout.split())
    for text in ("123W / 400W", "4096MiB / 80.00GiB", "37%", "2000MiB / 9984MiB", "4096MiB 37 15"):
        assert text in shown


def test_gpu_load_finds_the_devices_of_its_job(standin):
    machine, env = standin([A100(), A100(), H100(slices=["1g.10gb"])])
    env["CUDA_VISIBLE_DEVICES"] = f"1,{machine.gpus[0].uuid}"
    use = "--util", "10", "--mem-mib", "4096", "--seconds", "0.3"
    assert python(env, "-m", "tests.rigs.standin.load", *use, "--gpu", "0").returncode == 0
    (load,) = machine.loads()
    window = load.start_us / 1e6, load.start_us / 1e6 + 0.6
    assert machine.truth(1, *window)[:2] == pytest.approx((5, 4096), abs=0.01)
    assert python(env, STANDIN, *use).returncode == 0
    assert [load.device for load in machine.loads()] == [1, 1, 0]
    refused = python(env | {"CUDA_VISIBLE_DEVICES": ""}, STANDIN, *use)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_gpu_load_ends_with_its_process(boot, number):
    machine, _, gpu = boot()
    with running(os.environ | {"CUDA_VISIBLE_DEVICES": "0"}, STANDIN, "--burst", "1,1") as job:
        wait_for(lambda: [p.pid for p in nv.nvmlDeviceGetComputeRunningProcesses(gpu)] == [job.pid])
        job.send_signal(number)
        assert job.wait(60) == -number
    assert machine.truth(1, time.monotonic(), time.monotonic() + 100)[:2] == (0, 0)
    wait_for(lambda: not nv.nvmlDeviceGetComputeRunningProcesses(gpu))


def test_gpu_load_replays_a_log(standin, tmp_path):
    machine, env = standin([A100()])
    log = tmp_path / "gpu.csv"
    log.write_text(
        "timestamp, power.draw [W], utilization.gpu [%], memory.used [MiB]\n"
        "2026/04/01 19:23:48.000, 20 W, 99 %, 1 MiB\n"
        "2026/04/01 19:23:48.100, [N/A], 80 %, 700 MiB\n"
        "2026/04/01 19:23:48.400, 20 W, 0 %, 5 MiB\n"
    )
    assert python(env | {"CUDA_VISIBLE_DEVICES": "0"}, STANDIN, "--replay", log).returncode == 0
    (load,) = machine.loads()
    truth = machine.truth(0, load.start_us / 1e6, load.end_us / 1e6)
    assert truth[:2] == pytest.approx((20, 700), abs=0.01)


def test_real_log_keeps_its_figures(standin, shared_data):
    machine, _ = standin()
    load = machine.replay(0, read_log(shared_data / "traces/inference-server-100ms.csv"))
    assert machine.truth(0, load.start_s, load.end_s)[:2] == pytest.approx((8.02, 19691), abs=0.01)
