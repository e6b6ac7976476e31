"""The gateway and the tracker, through the real bindings over the stand-in."""

import time

import pytest

from gpueff.model.record import NodeRecord
from gpueff.slurm_hooks.devices.library import Nvml, NvmlError
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import SteadyClock
from gpueff.slurm_hooks.recorder.recording import Recording
from tests.rigs.standin import A100, H100, Row

OURS, THEIRS = 1234, 5678


@pytest.fixture
def machine(standin):
    return standin([A100(), A100()], in_process=True).machine


def record(*between_polls, polls=4, shareable=False):
    """Each of `between_polls` is called before the poll of its place."""
    with Nvml() as nvml:
        recording = Recording(
            NodeRecord("lab", 1, "n1", 1, 0),
            nvml.gpus(),
            SteadyClock(time.monotonic()),
            lambda pid: Owner.THIS_JOB if pid == OURS else Owner.ANOTHER_JOB,
            shareable,
        )
        for place in range(polls):
            if place < len(between_polls) and between_polls[place]:
                between_polls[place]()
            time.sleep(0.2)
            recording.poll()
        return recording.record().gpus


def steady(machine, device=0, util=50, mem_mib=4096, pid=OURS, **more):
    return machine.load(device, util, mem_mib, pid=pid, start=time.monotonic() - 20, **more)


def test_every_figure_of_a_steady_load(machine):
    steady(machine, power_w=200)
    busy, idle = record()
    assert (busy.usage.util_pct, idle.usage.util_pct) == (pytest.approx(50, abs=0.1), 0)
    assert (busy.usage.mem_peak_mib, busy.own_mem_peak_mib, idle.usage.mem_peak_mib) == (
        4096,
        4096,
        0,
    )
    assert busy.usage.power_mean_w == pytest.approx(200, rel=0.05)
    assert busy.temperature_peak_c > idle.temperature_peak_c
    assert (busy.device.minor, busy.device.mem_total_mib, busy.unmeasured) == (1, 81920, {})
    assert not machine.in_use()


def test_the_previous_jobs_work_in_the_ring_is_dropped(machine):
    machine.load(0, 100, start=time.monotonic() - 10, seconds=9)
    assert record()[0].usage.util_pct == 0


def test_bursts_agree_with_the_truth(machine):
    machine.quirk("ring-unsorted")
    bursts = machine.load(0, 100, burst=(0.5, 1.5), start=time.monotonic() + 0.5, seconds=3)
    usage = record(*[lambda: time.sleep(1.8)] * 2, polls=2)[0].usage
    truth = machine.truth(0, bursts.start_s, bursts.end_s)
    assert usage.busy_s == pytest.approx(truth.util_pct * 3 / 100, abs=0.15)


def test_the_drivers_reserve_is_no_use_of_memory(machine):
    machine.fail("nvmlDeviceGetMemoryInfo_v2", 13)
    steady(machine)
    busy, empty = record()
    assert (busy.mem_method, busy.usage.mem_peak_mib, empty.usage.mem_peak_mib) == ("v1", 4096, 0)


def test_without_memory_calls_processes_are_summed_and_nothing_is_made_up(machine):
    machine.fail("nvmlDeviceGetMemoryInfo")
    steady(machine)
    busy, empty = record()
    assert (busy.mem_method, busy.usage.mem_peak_mib) == ("processes", 4096)
    assert (busy.device.mem_total_mib, empty.usage.mem_peak_mib) == (None, None)
    assert busy.usage.util_pct == pytest.approx(50, abs=0.1)


def test_an_absurd_counter_is_left_out_logged_once_and_given_a_rest(machine, capsys):
    machine.count_calls()
    machine.override("nvmlDeviceGetTemperature", 65535, device=0)
    spoilt, sound = record(polls=6)
    assert (spoilt.temperature_peak_c, list(spoilt.unmeasured)) == (None, ["temperature"])
    assert sound.temperature_peak_c
    assert machine.calls(device=0)["nvmlDeviceGetTemperature"] == 3
    assert capsys.readouterr().err.count("absurd counter") == 1


@pytest.mark.parametrize("value", [255, 4e9])
def test_absurd_utilization_is_not_measured(machine, value):
    for call in ("nvmlDeviceGetSamples", "nvmlDeviceGetUtilizationRates"):
        machine.override(call, value)
    gpu = record()[0]
    assert (gpu.usage.util_pct, gpu.unmeasured["utilization"]) == (
        None,
        "the driver reports absurd values",
    )


@pytest.mark.parametrize("fault", ["reset", "jump", "unsupported"])
def test_energy_falls_back_on_power(machine, fault):
    steady(machine, power_w=200)
    strike = {
        "reset": lambda: machine.quirk("energy-reset"),
        "jump": lambda: machine.override("nvmlDeviceGetTotalEnergyConsumption", 1e17),
        "unsupported": lambda: machine.fail("nvmlDeviceGetTotalEnergyConsumption"),
    }[fault]
    assert record(None, strike)[0].usage.power_mean_w == pytest.approx(200, rel=0.05)


def test_a_lost_gpu_keeps_its_figures_and_the_others_go_on(machine):
    steady(machine, 0)
    steady(machine, 1)
    lost, other = record(None, None, lambda: machine.lose(0))
    assert (lost.lost, other.lost) == (True, False)
    assert lost.usage.util_pct == pytest.approx(50, abs=0.1)
    assert lost.usage.covered_s < other.usage.covered_s - 0.3


def test_only_hardware_slowdowns_count_as_throttling(machine):
    steady(machine, 0)
    steady(machine, 1)
    machine.throttle(0, reasons=0x40)
    machine.throttle(1, reasons=0x4)
    hot, capped = record()
    assert (hot.throttled_s > 0.5, capped.throttled_s) == (True, 0)


def test_a_transcode_is_not_idle(machine):
    steady(machine, util=0, encoder=80)
    gpu = record()[0]
    assert (gpu.usage.util_pct, gpu.usage.idle_tail_s) == (0, 0)
    assert gpu.video_busy_s > 0.5


def test_junk_pids_are_ignored(machine):
    machine.quirk("junk-pids")
    steady(machine)
    steady(machine, pid=OURS + 1)
    with Nvml() as nvml:
        assert OURS in [process.pid for process in nvml.gpus()[0].processes()]
        assert all(0 < process.pid <= 1 << 22 for process in nvml.gpus()[0].processes())


def test_the_drivers_accounting_gives_the_peak_between_polls(standin):
    machine = standin([A100(accounting=True)], in_process=True).machine
    rows = [Row(1, 10, 1000), Row(0.01, 10, 9000), Row(1000, 10, 1000)]
    machine.replay(0, rows, pid=OURS, start=time.monotonic() - 5)
    assert record()[0].usage.mem_peak_mib == 9000


def test_a_shared_gpu_keeps_the_jobs_own_figures_beside_the_devices(machine):
    steady(machine, util=20, mem_mib=1000)
    steady(machine, util=60, mem_mib=5000, pid=THEIRS)
    gpu = record(shareable=True)[0]
    assert (gpu.usage.util_pct, gpu.usage.mem_peak_mib) == (pytest.approx(80, abs=0.1), 6000)
    assert (gpu.own.util_pct, gpu.own.mem_peak_mib) == (pytest.approx(20, abs=0.1), 1000)


def test_slices_beside_a_whole_gpu(standin):
    cards = [H100(slices=["3g.40gb", "1g.10gb"]), H100(), A100(slices=["1g.10gb"])]
    machine = standin(cards, in_process=True).machine
    machine.quirk("gpm-metric-unsupported", 5)
    for device in (machine.gpus[0].slices[1], machine.gpus[1], machine.gpus[2].slices[0]):
        steady(machine, device)
    idle, small, whole, ampere = record()
    assert [gpu.device.card_share for gpu in (idle, small, whole)] == [0.4286, 0.1429, 1]
    assert (idle.usage.util_pct, small.usage.util_pct) == (0, pytest.approx(50, abs=0.1))
    assert (small.sm_pct, whole.dram_pct, whole.tensor_pct) == (40, 20, None)
    assert (ampere.usage.util_pct, ampere.usage.mem_peak_mib) == (None, 4096)
    assert ampere.attached_s == ampere.watched_s > 0
    assert "slice" in ampere.unmeasured["utilization"]


def test_a_driver_that_is_not_loaded_is_named(machine):
    machine.fail_init(9)
    with pytest.raises(NvmlError, match="driver is not loaded"), Nvml():
        pass
