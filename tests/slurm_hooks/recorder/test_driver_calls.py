"""How much the recorder asks of the driver, and that it misses nothing by asking little.

The loop runs over the real bindings and the stand-in, on a clock that skips instead of sleeping.
"""

import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from gpueff.model.codec import decode
from gpueff.model.record import NodeRecord
from gpueff.slurm_hooks.devices.library import Nvml
from tests.rigs.bench.fast_clock import record_fast
from tests.rigs.standin import A100, H100, Machine, Row

EXPORTER_CALLS = 18  # nvitop-exporter's for a busy A100 in a poll, as `make bench` counts them.
JOB_S, POLLS = 3600, 720
PID, OTHER_PID = os.getpid(), os.getppid()


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    rig = SimpleNamespace(python=sys.executable, scratch=tmp_path_factory.mktemp("fast"))

    def run(machine, start_s, seconds=JOB_S):
        machine.count_calls()
        return decode(NodeRecord, record_fast(rig, "whole", machine, start_s, seconds).encode())

    return run


def list_calls(machine):
    return sum(count for name, count in machine.calls().items() if "RunningProcesses" in name)


def test_eight_busy_gpus_take_half_of_the_exporters_calls(record, tmp_path):
    machine, start_s = Machine(tmp_path, [A100()] * 8), time.monotonic()
    for index in range(8):
        machine.load(index, 90, 40000, pid=PID, start=start_s)
    gpus = record(machine, start_s).gpus
    assert machine.calls().total() <= 0.5 * EXPORTER_CALLS * 8 * POLLS
    assert list_calls(machine) <= 0.4 * 8 * POLLS
    for gpu in gpus:
        assert (gpu.usage.util_pct, gpu.own_mem_peak_mib) == (pytest.approx(90, abs=0.1), 40000)
        assert gpu.own_attached_s == pytest.approx(JOB_S, abs=2)
        assert gpu.video_known


@pytest.mark.parametrize(
    ("card", "util", "mem_mib", "most_calls"),
    [
        pytest.param(A100(), 90, 4096, 12.5, id="busy"),
        pytest.param(A100(), 0, 4096, 15, id="idle"),
        pytest.param(A100(), 0, 0, 12.5, id="empty"),
        pytest.param(A100(slices=["1g.10gb"]), 90, 4096, 7.5, id="a slice"),
        pytest.param(H100(slices=["1g.10gb"]), 90, 4096, 9.5, id="a slice with GPM"),
    ],
)
def test_a_job_on_one_gpu_is_cheap_too(record, tmp_path, card, util, mem_mib, most_calls):
    machine, start_s = Machine(tmp_path, [card]), time.monotonic()
    if mem_mib:
        machine.load(machine.devices[-1], util, mem_mib, pid=PID, start=start_s)
    (gpu,) = record(machine, start_s).gpus
    assert gpu.usage.mem_peak_mib == mem_mib
    assert machine.calls().total() <= most_calls * POLLS
    assert list_calls(machine) <= 0.4 * POLLS


def test_a_process_that_comes_and_goes_is_timed_to_a_poll(record, tmp_path):
    machine, start_s = Machine(tmp_path, [A100()]), time.monotonic()
    machine.load(0, 0, 300, pid=PID, start=start_s + 77, seconds=20)
    (gpu,) = record(machine, start_s, 200).gpus
    assert (gpu.attached_s, gpu.own_mem_peak_mib) == (pytest.approx(20, abs=5), 300)


def test_work_shows_a_process_that_memory_does_not(record, tmp_path):
    machine, start_s = Machine(tmp_path, [A100()]), time.monotonic()
    machine.load(0, 50, 0, pid=PID, start=start_s + 77, seconds=20)
    assert record(machine, start_s, 200).gpus[0].attached_s == pytest.approx(20, abs=6)


def test_a_spike_of_two_seconds_amid_steady_work_is_seen(record, tmp_path):
    machine, start_s = Machine(tmp_path, [A100()]), time.monotonic()
    rows = [Row(101, 90, 4096), Row(2, 90, 30000), Row(100, 90, 4096)]
    machine.replay(0, rows, pid=PID, start=start_s)
    assert record(machine, start_s, 200).gpus[0].usage.mem_peak_mib == 30000


@pytest.mark.parametrize(("util", "mem_mib"), [(0, 0), (10, 0), (90, 50)])
def test_video_work_that_begins_late_is_counted(record, tmp_path, util, mem_mib):
    machine, start_s = Machine(tmp_path, [A100()]), time.monotonic()
    machine.load(0, util, 4096, pid=PID, start=start_s)
    machine.load(0, 0, mem_mib, pid=PID, decoder=100, start=start_s + 77, seconds=30)
    assert record(machine, start_s, 200).gpus[0].video_busy_s == pytest.approx(30, abs=5)


def test_a_process_that_takes_anothers_place_and_size_is_seen_at_once(standin):
    machine = standin([A100()], in_process=True).machine
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as first, Nvml() as nvml:
        load = machine.load(0, 50, 4096, pid=first.pid)
        (gpu,) = nvml.gpus()
        for _ in range(3):
            assert [each.pid for each in gpu.read(steady=True).processes] == [first.pid]
        first.communicate()
        load.stop()
        machine.load(0, 50, 4096, pid=OTHER_PID)
        assert [each.pid for each in gpu.read(steady=True).processes] == [OTHER_PID]
