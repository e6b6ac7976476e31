"""What drivers are known to get wrong, through the real bindings over the stand-in."""

import time
from dataclasses import replace

import pynvml
import pytest

from gpueff.model.contradictions import STRAY_WORK
from gpueff.model.record import NodeRecord
from gpueff.slurm_hooks.devices.library import Nvml
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import SteadyClock
from gpueff.slurm_hooks.recorder.recording import Recording
from gpueff.slurm_hooks.recorder.utilization import Utilization
from tests.rigs.builders import make_run
from tests.rigs.standin import A100, GB200, GH200, H100, NOT_UTF8_NAME
from tests.slurm_hooks.devices.test_nvml import THEIRS, record, steady

BY_PID = "nvmlDeviceGetProcessUtilization"


@pytest.fixture
def machine_of(standin):
    return lambda *cards: standin(list(cards), in_process=True).machine


def held(gpu):
    return make_run(gpu, elapsed_s=60).gpus[0]


@pytest.mark.parametrize(
    "fault",
    [
        lambda machine: machine.set_clock(behind_s=6),
        lambda machine: machine.set_clock(behind_s=-60),
        lambda machine: machine.fail(BY_PID, 6),
        lambda machine: machine.override(BY_PID, 0),
        lambda machine: machine.quirk("process-use-per-entry"),
        lambda machine: machine.fail("nvmlDeviceGetSamples"),
    ],
    ids=["behind", "ahead", "finds nothing", "says 0", "a sample a period", "no ring"],
)
def test_a_shares_own_use_is_found(machine_of, fault):
    machine = machine_of(H100())
    fault(machine)
    steady(machine, util=60)
    steady(machine, util=30, pid=THEIRS)
    assert record(shareable=True)[0].own.util_pct == pytest.approx(60, abs=1)


def test_a_ghost_is_not_the_jobs_work(machine_of):
    machine_of(A100()).ghost(0)
    with Nvml() as nvml:
        clock = SteadyClock(time.monotonic())
        node = NodeRecord("lab", 1, "n1", 1, 0)
        recording = Recording(node, nvml.gpus(), clock, lambda _: Owner.UNKNOWN)
        time.sleep(0.5)
        recording.poll()
    gpu = held(recording.record().gpus[0])
    assert (gpu.usage.util_pct, gpu.usage.mem_peak_mib, gpu.fault) == (None, None, STRAY_WORK)


def test_gpm_or_power_overrules_a_counter_that_is_stuck_at_0(machine_of):
    machine = machine_of(H100(), A100())
    machine.quirk("stuck-util", 0)
    steady(machine, 0, util=95)
    steady(machine, 1, util=95)
    hopper, ampere = map(held, record(lambda: time.sleep(0.2)))
    assert (hopper.usage.util_pct, ampere.usage.util_pct) == (pytest.approx(95, abs=1), None)


def test_a_ring_that_fails_gives_way_to_fast_polling_while_it_does(machine_of):
    fault = machine_of(A100()).fail("nvmlDeviceGetSamples", 999)
    with Nvml() as nvml:
        utilization = Utilization(nvml.gpus()[0], time.sleep)
        assert utilization.polling
        fault.stop()
        samples, method = utilization.take(1, is_last=False)
        assert (len(samples), method, utilization.polling) == (
            pytest.approx(6, abs=1),
            "ring",
            False,
        )


def test_a_counter_that_was_given_up_is_tried_again(machine_of):
    machine = machine_of(A100())
    steady(machine, util=60)
    fault = machine.override("nvmlDeviceGetUtilizationRates", 2619)
    with Nvml() as nvml:
        (gpu,) = nvml.gpus()
        assert {gpu.utilization_pct() for _ in range(20)} == {None}
        fault.stop()
        assert [gpu.utilization_pct() for _ in range(6)][-1] == 60
        assert "utilization" not in gpu.unmeasured


def test_a_slice_that_decodes_is_not_idle_and_one_that_cannot_tell_may_work(machine_of):
    machine = machine_of(H100(slices=["1g.10gb"] * 3))
    decoding, holding, _ = machine.gpus[0].slices
    steady(machine, decoding, util=0, decoder=60)
    steady(machine, holding, util=0)
    gpus = list(map(held, record(polls=2)))
    assert [bool(gpu.usage.idle_streak_s) for gpu in gpus] == [False, True, True]
    assert not any(gpu.may_work_unseen for gpu in gpus)


def test_a_decoder_that_cannot_be_read_may_be_at_work(machine_of):
    machine = machine_of(A100(), A100())
    machine.fail("nvmlDeviceGetDecoderUtilization", 999)
    steady(machine, 0, util=0)
    assert [held(gpu).may_work_unseen for gpu in record(polls=1)] == [True, False]


def test_grace_gives_the_jobs_memory_and_power_or_none(machine_of):
    machine = machine_of(GH200(), GH200(), replace(GB200(), name="NVIDIA Future"))
    steady(machine, 0, power_w=150)
    steady(machine, 1, mem_mib=61440, managed_mib=56320)
    steady(machine, 2)
    machine.quirk("page-cache", 160000, device=2)
    gpus = list(map(held, record(polls=2)))
    assert [gpu.usage.mem_peak_mib for gpu in gpus] == [4096, None, None]
    assert gpus[0].usage.power_mean_w == pytest.approx(150, rel=0.02)
    assert not any(gpu.peak_is_certain for gpu in gpus)


def test_a_card_whose_name_is_not_utf8_is_measured(machine_of):
    steady(machine_of(A100(name=NOT_UTF8_NAME)), util=40)
    (gpu,) = record(polls=2)
    assert (gpu.device.name, gpu.usage.util_pct) == (None, pytest.approx(40, abs=0.1))


def test_no_single_call_can_end_a_recording(machine_of, monkeypatch):
    def garbled(*_):
        raise ValueError("a garbled answer")

    machine = machine_of(H100(accounting=True))
    steady(machine)
    machine.count_calls()
    record(polls=1, shareable=True)
    finding_the_card = ("Init", "Shutdown", "GetCount", "GetHandle", "GetUUID")
    names = [name for name in machine.calls() if not any(each in name for each in finding_the_card)]
    names = [name for name in names if hasattr(pynvml, name)]
    assert len(names) > 15
    for name in names:
        with monkeypatch.context() as patch:
            patch.setattr(pynvml, name, garbled)
            assert record(polls=1, shareable=True)[0].usage.util_pct == pytest.approx(50, abs=1), (
                name
            )
