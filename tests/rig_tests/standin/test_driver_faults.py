"""What real drivers are reported to get wrong, as the real pynvml sees it."""

import os
import time
from itertools import pairwise

import pynvml as nv
import pytest

from tests.rig_tests.standin.test_readings import MIB, ago, code_of, gpm, processes, ring
from tests.rigs.standin import A100, GB10, GB200, GB300, GH200, H100, NOT_UTF8_NAME, Machine

BOTH_CALLS = pytest.mark.parametrize(
    "call", [nv.nvmlDeviceGetProcessUtilization, nv.nvmlDeviceGetProcessesUtilizationInfo]
)


def use_by_pid(gpu, cursor=0, call=nv.nvmlDeviceGetProcessUtilization):
    return {sample.pid: sample.smUtil for sample in call(gpu, cursor)}


def used_mib(gpu):
    return nv.nvmlDeviceGetMemoryInfo(gpu, nv.nvmlMemory_v2).used / MIB


def values(gpu):
    return [value for _, value in ring(gpu)]


@BOTH_CALLS
def test_use_per_process_follows_the_rings_clock(boot, call):
    machine, gpu, _ = boot()
    machine.load(0, 60, pid=11, start=ago(20))
    before = ring(gpu)[-1][0]
    (sample,) = call(gpu, 0)
    assert (sample.pid, sample.smUtil) == (11, 60)
    assert before <= sample.timeStamp <= ring(gpu)[-1][0]
    assert code_of(call, gpu, int((time.time() - 5) * 1e6)) == nv.NVML_ERROR_NOT_FOUND


@BOTH_CALLS
def test_use_per_process_is_the_mean_since_the_cursor(boot, call):
    machine, gpu, _ = boot()
    machine.load(0, 100, pid=11, start=ago(4), seconds=1.8)
    entries = ring(gpu)
    cursor, last_busy = entries[-41][0], max(stamp for stamp, value in entries if value)
    (sample,) = call(gpu, cursor)
    assert 1000 / len(ring(gpu, cursor)) - 0.5 <= sample.smUtil <= 25
    assert sample.timeStamp - last_busy in (0, 180_000)  # The last entry may round to 0.
    machine.quirk("process-use-per-entry")
    samples = call(gpu, cursor)
    assert len({sample.timeStamp for sample in samples}) == len(samples) in (10, 11)
    assert sum(sample.smUtil for sample in samples) == pytest.approx(1000, abs=1)


@pytest.mark.parametrize("behind_s", [0, 6, -60])
def test_the_clock_can_be_set(boot, behind_s):
    machine, gpu, _ = boot()
    machine.load(0, 60, pid=11, start=ago(20))
    machine.set_clock(behind_s)
    before = time.time()
    stamps = ring(gpu)[-1][0], nv.nvmlDeviceGetProcessUtilization(gpu, 0)[0].timeStamp
    assert all(before - 0.3 < stamp / 1e6 + behind_s < time.time() + 0.1 for stamp in stamps)


def test_the_newer_call_works_where_the_older_fails(boot):
    machine, silent, zero = boot()
    for index in (0, 1):
        machine.load(index, 60, pid=11, start=ago(20))
    machine.fail("nvmlDeviceGetProcessUtilization", nv.NVML_ERROR_NOT_FOUND, device=0)
    machine.override("nvmlDeviceGetProcessUtilization", 0, device=1)
    assert code_of(use_by_pid, silent) == nv.NVML_ERROR_NOT_FOUND
    assert use_by_pid(zero) == {11: 0}
    for gpu in (silent, zero):
        assert use_by_pid(gpu, call=nv.nvmlDeviceGetProcessesUtilizationInfo) == {11: 60}


def test_a_vanished_process_and_a_container(boot):
    machine, gpu, _ = boot()
    machine.ghost(0)
    ((pid, size),) = processes(gpu).items()
    assert not os.path.exists(f"/proc/{pid}")
    assert (size / MIB, use_by_pid(gpu)) == (10151, {pid: 100})
    machine.quirk("no-processes")
    assert (processes(gpu), code_of(use_by_pid, gpu)) == ({}, nv.NVML_ERROR_NOT_FOUND)
    assert (used_mib(gpu), set(values(gpu))) == (10151, {100})


def test_utilization_stuck_at_0_under_load(boot):
    machine, gpu = boot([H100()])
    machine.load(0, 100, 4096, 650, pid=11, start=ago(20), sm_share=0.95)
    machine.quirk("stuck-util", 0, start=ago(20))
    assert (set(values(gpu)), nv.nvmlDeviceGetUtilizationRates(gpu).gpu) == ({0}, 0)
    assert code_of(use_by_pid, gpu) == nv.NVML_ERROR_NOT_FOUND
    assert nv.nvmlDeviceGetPowerUsage(gpu) == 650_000
    assert gpm(lambda sample: nv.nvmlGpmSampleGet(gpu, sample), [2]) == [95]


def test_absurd_values_stay_in_the_ring_after_they_end(boot):
    machine, gpu, _ = boot()
    machine.load(0, 60, start=ago(20))
    absurd = machine.quirk("stuck-util", 2619, start=ago(3))
    assert nv.nvmlDeviceGetUtilizationRates(gpu).gpu == 2619
    absurd.stop(at=absurd.start_s + 1.8)
    assert sorted(values(gpu)) == [60] * 61 + [2619] * 10
    assert nv.nvmlDeviceGetUtilizationRates(gpu).gpu == 60


def test_a_ring_with_holes_and_one_that_always_fails(boot):
    machine, gpu, other = boot()
    machine.load(0, 100, start=ago(20))
    machine.quirk("ring-holes", 1.8, start=ago(4))
    steps = {later - earlier for (earlier, _), (later, _) in pairwise(ring(gpu))}
    assert (steps, set(values(gpu))) == ({180_000, 1_980_000}, {100})
    machine.fail("nvmlDeviceGetSamples", nv.NVML_ERROR_UNKNOWN, device=1)
    assert code_of(ring, other) == nv.NVML_ERROR_UNKNOWN


@pytest.mark.parametrize(("util", "rounded", "truncated"), [(0.9, 1, 0), (100, 100, 100)])
def test_a_ring_that_truncates(boot, util, rounded, truncated):
    machine, gpu, _ = boot()
    machine.load(0, util, start=ago(20))
    assert set(values(gpu)) == {rounded}
    machine.quirk("ring-truncates")
    assert set(values(gpu)) == {truncated}


def test_video_on_a_slice_shows_only_in_its_own_gpm_metrics(boot):
    machine, card = boot([H100(slices=["2g.20gb"])])
    (part,) = machine.gpus[0].slices
    machine.load(part, 0, 900, pid=11, decoder=70, jpeg=20, encoder=5)
    handle = nv.nvmlDeviceGetHandleByUUID(part.uuid)
    assert code_of(nv.nvmlDeviceGetDecoderUtilization, handle) == nv.NVML_ERROR_NOT_SUPPORTED
    assert nv.nvmlDeviceGetAttributes(handle).sharedDecoderCount == 2
    names = ["GRAPHICS", "SM", "NVDEC_0", "NVDEC_1", "NVDEC_2", "NVJPG_0", "NVENC_0"]
    ids = [getattr(nv, f"NVML_GPM_METRIC_{name}_UTIL") for name in names]
    found = gpm(lambda sample: nv.nvmlGpmMigSampleGet(card, part.gpu_instance_id, sample), ids)
    assert found == [0, 0, 70, 70, None, 20, 5]


def test_a_tiny_kernel(boot):
    machine, gpu = boot([H100()])
    machine.tiny_kernel(0, start=ago(20))
    assert (set(values(gpu)), nv.nvmlDeviceGetPowerUsage(gpu)) == ({100}, 118_000)
    assert gpm(lambda sample: nv.nvmlGpmSampleGet(gpu, sample), [1, 2, 5]) == [100, 1, 0]


@pytest.mark.parametrize("model", [GH200, GB200, GB300])
def test_memory_of_a_card_that_is_a_numa_node(boot, model):
    machine, gpu, plain = boot([model(), H100()])
    assert nv.nvmlDeviceGetNumaNodeId(gpu) == 1
    assert code_of(nv.nvmlDeviceGetNumaNodeId, plain) == nv.NVML_ERROR_NOT_SUPPORTED
    load = machine.load(0, 10, 61440, pid=11, managed_mib=56320)
    assert (used_mib(gpu), processes(gpu)) == (61440, {11: 5120 * MIB})
    machine.quirk("page-cache", 20000, device=0)
    assert (used_mib(gpu), processes(gpu)) == (81440, {11: 5120 * MIB})
    assert machine.truth(0, load.start_s).mem_peak_mib == 61440


def test_energy_of_a_gh200_covers_its_module(boot):
    machine, gpu, plain = boot([GH200(), H100()])
    start = machine.load(0, 10, power_w=150, start=ago(100)).start_s
    machine.quirk("energy-reset", start=start)
    joules = nv.nvmlDeviceGetTotalEnergyConsumption(gpu) / 1000
    assert 330 * 100 <= joules <= 330 * (time.monotonic() - start)
    assert nv.nvmlDeviceGetPowerUsage(gpu) == 150_000
    scopes = nv.NVML_POWER_SCOPE_GPU, nv.NVML_POWER_SCOPE_MODULE
    fields = [(nv.NVML_FI_DEV_POWER_INSTANT, scope) for scope in scopes]
    assert [f.value.uiVal for f in nv.nvmlDeviceGetFieldValues(gpu, fields)] == [150_000, 330_000]
    statuses = [field.nvmlReturn for field in nv.nvmlDeviceGetFieldValues(plain, fields)]
    assert statuses == [nv.NVML_SUCCESS, nv.NVML_ERROR_NOT_SUPPORTED]


def test_an_integrated_gpu_has_memory_only_by_process(boot):
    machine, gpu = boot([GB10()])
    machine.load(0, 80, 19135, pid=11)
    assert code_of(used_mib, gpu) == nv.NVML_ERROR_NOT_SUPPORTED
    assert code_of(nv.nvmlDeviceGetMemoryInfo, gpu) == nv.NVML_ERROR_NOT_SUPPORTED
    assert processes(gpu) == {11: 19135 * MIB}


def test_a_name_that_is_not_utf8(boot):
    machine, gpu = boot([A100(name=NOT_UTF8_NAME)])
    with pytest.raises(UnicodeDecodeError):
        nv.nvmlDeviceGetName(gpu)
    load = Machine.open(machine.directory).load(0, 40)
    assert machine.truth(0, load.start_s).util_pct == pytest.approx(40)


def test_the_thermal_flag_on_an_idle_card(boot):
    machine, gpu, _ = boot()
    machine.throttle(0, 0x21)
    assert (nv.nvmlDeviceGetCurrentClocksEventReasons(gpu), set(values(gpu))) == (0x21, {0})


def test_mig_mode_without_instances(boot):
    machine, empty, _ = boot([A100(mig_mode=True), A100()])
    assert nv.nvmlDeviceGetMigMode(empty) == [1, 1]
    assert code_of(nv.nvmlDeviceGetMigDeviceHandleByIndex, empty, 0) == nv.NVML_ERROR_NOT_FOUND
    assert code_of(nv.nvmlDeviceGetUtilizationRates, empty) == nv.NVML_ERROR_NOT_SUPPORTED
    assert machine.positions == [machine.gpus[1]]


@pytest.fixture
def four(standin):
    """A machine of four cards that this process has yet to initialize."""
    machine, _ = standin([A100()] * 4, in_process=True)
    yield machine
    while machine.in_use():
        nv.nvmlShutdown()


def test_cards_that_are_dead_before_the_client_starts(four):
    four.quirk("unlisted", device=0)
    four.lose(2, nv.NVML_ERROR_UNKNOWN)
    nv.nvmlInit()
    assert nv.nvmlDeviceGetCount() == 3
    first = nv.nvmlDeviceGetHandleByIndex(0)
    assert (nv.nvmlDeviceGetUUID(first), nv.nvmlDeviceGetIndex(first)) == (four.gpus[1].uuid, 0)
    assert code_of(nv.nvmlDeviceGetHandleByIndex, 1) == nv.NVML_ERROR_UNKNOWN
    assert code_of(nv.nvmlDeviceGetHandleByUUID, four.gpus[0].uuid) == nv.NVML_ERROR_NOT_FOUND


def information(machine):
    paths = sorted(machine.directory.glob("proc-gpus/*/information"))
    cards = [dict(line.split(":", 1) for line in path.read_text().splitlines()) for path in paths]
    return [{name: value.strip() for name, value in card.items()} for card in cards]


def test_proc_agrees_with_nvml(four):
    four.hide_uuid(3)
    *cards, hidden = information(four)
    nv.nvmlInit()
    for card in cards:
        handle = nv.nvmlDeviceGetHandleByPciBusId(card["Bus Location"])
        assert nv.nvmlDeviceGetUUID(handle) == card["GPU UUID"]
        assert nv.nvmlDeviceGetMinorNumber(handle) == int(card["Device Minor"])
    assert (hidden["Model"], hidden["GPU UUID"][:6]) == ("Unknown", "GPU-??")


def test_a_handle_holds_its_card_open_until_the_last_shutdown(four):
    nv.nvmlInit()
    assert four.open_cards() == []
    nv.nvmlDeviceGetHandleByIndex(3)
    nv.nvmlDeviceGetHandleByPciBusId(information(four)[2]["Bus Location"])
    nv.nvmlInit()
    nv.nvmlShutdown()
    assert four.open_cards() == four.open_cards(os.getpid()) == [2, 3]
    assert four.open_cards(os.getpid() + 1) == []
    nv.nvmlShutdown()
    assert four.open_cards() == []
    nv.nvmlInit()
    nv.nvmlDeviceGetHandleByUUID(four.gpus[1].uuid)
    assert four.open_cards() == [0, 1]


def test_an_init_that_opens_every_card(four):
    four.quirk("init-opens-all")
    nv.nvmlInitWithFlags(nv.NVML_INIT_FLAG_NO_ATTACH)
    assert four.open_cards() == []
    nv.nvmlInit()
    assert four.open_cards() == [0, 1, 2, 3]


def test_every_call_can_be_slow(boot):
    machine, gpu, _ = boot()
    machine.delay("nvml", 0.02)
    start = time.monotonic()
    processes(gpu), used_mib(gpu)
    assert time.monotonic() - start >= 0.04


def test_a_cost_is_the_clients_cpu_time(standin):
    machine = standin(in_process=True).machine
    machine.cost("nvmlDeviceGetCount", 0.05)
    nv.nvmlInit()
    before_s = time.thread_time()
    nv.nvmlDeviceGetCount()
    burnt_s = time.thread_time() - before_s
    nv.nvmlShutdown()
    assert burnt_s >= 0.049
