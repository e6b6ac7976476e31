"""The library under the real pynvml. Loads are backdated, so that little needs waiting for."""

import os
import random
import time
from itertools import pairwise

import pynvml as nv
import pytest

from tests.rigs.standin import A100, A100_PCIE, H100, K80, RTX_3090, T4, Machine, Slice

MIB = 2**20


def ago(seconds):
    return time.monotonic() - seconds


def code_of(function, *arguments):
    with pytest.raises(nv.NVMLError) as raised:
        function(*arguments)
    return raised.value.value


def ring(handle, cursor=0):
    _, samples = nv.nvmlDeviceGetSamples(handle, nv.NVML_GPU_UTILIZATION_SAMPLES, cursor)
    return [(sample.timeStamp, sample.sampleValue.uiVal) for sample in samples]


def processes(handle, lister=nv.nvmlDeviceGetComputeRunningProcesses):
    return {process.pid: process.usedGpuMemory for process in lister(handle)}


def gpm(take_sample, ids):
    query = nv.c_nvmlGpmMetricsGet_t(version=nv.NVML_GPM_METRICS_GET_VERSION, numMetrics=len(ids))
    query.sample1 = take_sample(nv.nvmlGpmSampleAlloc())
    time.sleep(0.11)  # NVML wants its samples over 100 ms apart.
    query.sample2 = take_sample(nv.nvmlGpmSampleAlloc())
    for metric, metric_id in zip(query.metrics, ids, strict=False):
        metric.metricId = metric_id
    metrics = nv.nvmlGpmMetricsGet(query).metrics[: len(ids)]
    return [None if metric.nvmlReturn else round(metric.value) for metric in metrics]


def test_identity_and_minors_out_of_order(boot, tmp_path):
    machine, *handles = boot()
    assert [nv.nvmlDeviceGetMinorNumber(handle) for handle in handles] == [1, 0]
    uuids = [nv.nvmlDeviceGetUUID(handle) for handle in handles]
    assert uuids == [gpu.uuid for gpu in machine.gpus]
    assert [gpu.uuid for gpu in machine.positions] == uuids[::-1]
    assert nv.nvmlDeviceGetIndex(nv.nvmlDeviceGetHandleByUUID(uuids[1])) == 1
    bus_id = nv.nvmlDeviceGetPciInfo(handles[1]).busId
    assert nv.nvmlDeviceGetUUID(nv.nvmlDeviceGetHandleByPciBusId(bus_id)) == uuids[1]
    assert nv.nvmlDeviceGetCudaComputeCapability(handles[0]) == (8, 0)
    assert nv.nvmlSystemGetCudaDriverVersion() == 12080
    assert code_of(nv.nvmlDeviceGetHandleByIndex, 2) == nv.NVML_ERROR_INVALID_ARGUMENT
    assert Machine(machine.directory).gpus == Machine.open(machine.directory).gpus == machine.gpus
    assert not set(uuids) & {gpu.uuid for gpu in Machine(tmp_path / "other").gpus}


def test_loads_add_up_and_end(boot):
    machine, gpu, other = boot()
    machine.load(0, 10, 1000, pid=11, start=ago(20), encoder=7)
    second = machine.load(0, 30, 500, pid=12, start=ago(20), kind="mps")
    assert nv.nvmlDeviceGetUtilizationRates(gpu).gpu == 40
    assert nv.nvmlDeviceGetUtilizationRates(other).gpu == 0
    assert nv.nvmlDeviceGetEncoderUtilization(gpu)[0] == 7
    assert nv.nvmlDeviceGetMemoryInfo(gpu, nv.nvmlMemory_v2).used == 1500 * MIB
    assert nv.nvmlDeviceGetMemoryInfo(other).used == 560 * MIB
    assert processes(gpu) == {11: 1000 * MIB}
    assert processes(gpu, nv.nvmlDeviceGetMPSComputeRunningProcesses) == {12: 500 * MIB}
    assert {s.pid: s.smUtil for s in nv.nvmlDeviceGetProcessUtilization(gpu, 0)} == {11: 10, 12: 30}
    assert code_of(nv.nvmlDeviceGetProcessUtilization, other, 0) == nv.NVML_ERROR_NOT_FOUND
    second.stop(at=ago(1))
    assert nv.nvmlDeviceGetUtilizationRates(gpu).gpu == 10
    assert processes(gpu, nv.nvmlDeviceGetMPSComputeRunningProcesses) == {}


def test_loads_share_a_full_gpu(boot):
    machine, gpu, _ = boot()
    machine.load(0, 100, pid=11, start=ago(20))
    machine.load(0, 25, pid=12, start=ago(20))
    assert {s.pid: s.smUtil for s in nv.nvmlDeviceGetProcessUtilization(gpu, 0)} == {11: 80, 12: 20}
    assert machine.truth(0, ago(5)).util_pct == pytest.approx(100)
    assert machine.truth(0, ago(5), pid=12).util_pct == pytest.approx(20)


def test_truth_of_bursts_by_hand(standin):
    machine, _ = standin()
    machine.load(0, 100, 4096, power_w=358, burst=(0.5, 4.5), start=100, seconds=3600)
    assert machine.truth(0, 100, 3700) == pytest.approx((10, 4096, 58 + 30))
    assert machine.truth(0, 99, 101).util_pct == pytest.approx(25)
    assert machine.truth(0, 3700, 7300) == pytest.approx((0, 0, 58))


@pytest.mark.parametrize("seed", range(3))
def test_ring_energy_and_accounting_agree_with_the_truth(boot, seed):
    machine, gpu = boot([A100(accounting=True)])
    draw, start = random.Random(seed).uniform, ago(9)
    rows = [(draw(0, 0.02), draw(0, 100), draw(0, 9000), draw(20, 300)) for _ in range(650)]
    machine.replay(0, rows, pid=11, start=start)
    machine.load(0, 60, burst=(0.5, 1.3), start=start, seconds=8)
    truth = machine.truth(0, start, start + 8)
    ring_mean = sum(value for _, value in ring(gpu)) * 0.18 / 8
    assert ring_mean == pytest.approx(truth.util_pct, abs=0.5)
    machine.quirk("energy-reset", start=start)
    least_wh = machine.truth(0, start).energy_wh
    energy_wh = nv.nvmlDeviceGetTotalEnergyConsumption(gpu) / 3.6e6
    assert least_wh <= energy_wh <= machine.truth(0, start).energy_wh
    stats = nv.nvmlDeviceGetAccountingStats(gpu, 11)
    assert (stats.maxMemoryUsage / MIB, stats.isRunning) == (pytest.approx(truth.mem_peak_mib), 0)
    assert nv.nvmlDeviceGetAccountingPids(gpu) == [11]


def test_ring_tiles_time_on_its_own_clock(boot):
    _, gpu, _ = boot()
    stamps = [stamp for stamp, _ in ring(gpu)]
    assert [later - earlier for earlier, later in pairwise(stamps)] == [180_000] * 70
    assert abs(stamps[-1] / 1e6 - time.time()) > 1000
    assert ring(gpu, stamps[-2])[0][0] == stamps[-1]
    assert code_of(ring, gpu, stamps[-1] + 10**9) == nv.NVML_ERROR_NOT_FOUND


def test_ring_quirks(boot):
    machine, gpu, other = boot()
    machine.quirk("ring-empty-while-idle")
    assert code_of(ring, gpu) == nv.NVML_ERROR_NOT_FOUND
    machine.load(0, 50, start=ago(20))
    machine.quirk("ring-unsorted")
    machine.override("nvmlDeviceGetSamples", 0, device=0)
    entries = ring(gpu)
    assert entries != sorted(entries)
    assert (len(set(entries)), {value for _, value in entries}) == (71, {0})
    assert nv.nvmlDeviceGetUtilizationRates(gpu).gpu == 50
    machine.fail("nvmlDeviceGetSamples", device=1)
    assert code_of(ring, other) == nv.NVML_ERROR_NOT_SUPPORTED


def test_what_models_lack(boot):
    _, k80, t4, geforce = boot([K80(), T4(), RTX_3090()])
    assert {
        code_of(nv.nvmlDeviceGetTotalEnergyConsumption, k80),
        code_of(nv.nvmlDeviceGetProcessUtilization, k80, 0),
        code_of(nv.nvmlDeviceGetFanSpeed, t4),
        code_of(nv.nvmlDeviceGetMigMode, t4),
        code_of(nv.nvmlDeviceGetAccountingStats, t4, 1),
    } == {nv.NVML_ERROR_NOT_SUPPORTED}
    assert nv.nvmlDeviceGetFanSpeed(geforce) == 30
    assert nv.nvmlDeviceGetPerformanceState(t4) == 8
    assert not nv.nvmlGpmQueryDeviceSupport(t4).isSupportedDevice


def test_slices(boot):
    machine, card = boot([A100_PCIE(slices=["3g.40gb", "1g.10gb"])])
    machine.load(machine.gpus[0].slices[1], 50, 2000, power_w=80, pid=11)
    assert code_of(nv.nvmlDeviceGetMigDeviceHandleByIndex, card, 1) == nv.NVML_ERROR_NOT_FOUND
    large, small = (nv.nvmlDeviceGetMigDeviceHandleByIndex(card, slot) for slot in (0, 2))
    assert nv.nvmlDeviceGetName(small) == "NVIDIA A100 80GB PCIe MIG 1g.10gb"
    assert nv.nvmlDeviceGetUUID(small) == machine.positions[1].uuid
    attributes = nv.nvmlDeviceGetAttributes(large)
    assert (attributes.multiprocessorCount, attributes.gpuInstanceSliceCount) == (42, 3)
    memory = nv.nvmlDeviceGetMemoryInfo(small, nv.nvmlMemory_v2)
    assert (memory.used, memory.total) == (2000 * MIB, 9728 * MIB)
    assert (processes(small), processes(large)) == ({11: 2000 * MIB}, {})
    assert nv.nvmlDeviceGetPowerUsage(card) == 80_000
    for handle in (card, small):
        assert code_of(nv.nvmlDeviceGetUtilizationRates, handle) == nv.NVML_ERROR_NOT_SUPPORTED
    if os.geteuid():
        assert code_of(processes, card) == nv.NVML_ERROR_NO_PERMISSION
    else:
        assert processes(card) == processes(small)


def test_compute_instances_report_the_same_memory(boot):
    halves = [Slice("1c.2g.20gb", 19968, 14, None, 3, instance) for instance in (0, 1)]
    machine, _ = boot([A100(slices=halves)])
    first, second = machine.gpus[0].slices
    machine.load(first, mem_mib=100, pid=11)
    handle = nv.nvmlDeviceGetHandleByUUID(second.uuid)
    assert (nv.nvmlDeviceGetMemoryInfo(handle).used, processes(handle)) == (100 * MIB, {})


def test_gpm_on_whole_gpus_and_slices(boot):
    machine, whole, split = boot([H100(), H100(slices=["1g.10gb", "1g.10gb"])])
    idle, busy = machine.gpus[1].slices
    machine.load(0, 80, sm_share=0.5, tensor_share=0.25, dram_share=0.1)
    machine.load(busy, 60)
    machine.quirk("gpm-metric-unsupported", 5, device=1)
    assert gpm(lambda s: nv.nvmlGpmSampleGet(whole, s), [1, 2, 5, 10]) == [80, 40, 20, 8]
    assert gpm(lambda s: nv.nvmlGpmMigSampleGet(split, busy.gpu_instance_id, s), [1]) == [60]
    at_rest = gpm(lambda s: nv.nvmlGpmMigSampleGet(split, idle.gpu_instance_id, s), [1, 5])
    assert at_rest == [0, None]


def test_faults_keep_to_their_call_device_and_time(boot):
    machine, gpu, other = boot()
    machine.lose(1, start=ago(-1000))
    machine.lose(1, start=ago(10), seconds=5)
    lost = machine.lose(0)
    assert code_of(nv.nvmlDeviceGetPowerUsage, gpu) == nv.NVML_ERROR_GPU_IS_LOST
    assert code_of(nv.nvmlDeviceGetHandleByIndex, 0) == nv.NVML_ERROR_GPU_IS_LOST
    assert nv.nvmlDeviceGetPowerUsage(other) == 58_000
    lost.stop()
    machine.override("nvmlDeviceGetPowerUsage", 2**32 - 1)
    machine.throttle(0, 0x40)
    assert (nv.nvmlDeviceGetPowerUsage(gpu), nv.nvmlDeviceGetTemperature(gpu, 0)) == (2**32 - 1, 30)
    assert nv.nvmlDeviceGetCurrentClocksEventReasons(gpu) == 0x40
    with pytest.raises(ValueError, match="no function"):
        machine.fail("nvmlDeviceGetPowr")


def test_process_quirks(boot):
    machine, gpu, _ = boot()
    machine.load(0, pid=11)
    machine.load(0, pid=12)
    machine.quirk("junk-pids")
    machine.quirk("no-process-memory")
    assert processes(gpu) == {11: None, 2**32 - 1: None}
