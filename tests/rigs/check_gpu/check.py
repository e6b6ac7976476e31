"""The check's sections, in order. One that fails is reported, and the others still run."""

import contextlib
import math
import os
import sys
import time
from statistics import mean, stdev

import pynvml

from gpueff.base.errors import GpueffError
from gpueff.slurm_hooks.devices.library import Nvml
from tests.rigs.check_gpu import probes, ring_probes
from tests.rigs.check_gpu.driver import attempt, opened
from tests.rigs.check_gpu.probes import shown
from tests.rigs.check_gpu.processes import Load, nvidia_smi, recording

MAX_ERROR_POINTS = 1.0
MAX_ERROR_MIB = 32
MAX_SLOWDOWN_PCT = 0.1
MARGIN_S = 1.0  # The driver's readings lag behind the work.
# Seconds on, seconds off, and the share of the GPU's memory. The first shows the context's size.
LOADS = {
    "idle": (0, 1, 0),
    "steady": (1, 0, 0.5),
    "50 ms on, 50 off": (0.05, 0.05, 0.25),
    "20 ms on, 380 off": (0.02, 0.38, 0.02),
    "1 s on, 2 off": (1, 2, 0.1),
    "0.5 s on, 4.5 off": (0.5, 4.5, 0.05),
}


def slowdown_pct(rates_without, rates_with):
    """The mean over the pairs, and its noise as two standard errors."""
    losses = [100 * (a / b - 1) for a, b in zip(rates_without, rates_with, strict=True)]
    return mean(losses), 2 * stdev(losses) / math.sqrt(len(losses))


class Check:
    def __init__(self, seconds, pairs, interval_s):
        self.seconds, self.pairs, self.interval_s = seconds, pairs, interval_s
        self.brief_s = max(1, seconds / 4)
        self.misses = []
        self.costs = []
        self.load = None
        with Nvml() as nvml:
            # gpu.identify needs tomli, which a bare machine may lack.
            first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
            gpus = [gpu for gpu in nvml.gpus() if first in (str(gpu.index), gpu.uuid)]
            if not gpus:
                raise GpueffError("CUDA_VISIBLE_DEVICES does not start with a GPU's index or UUID")
            self.device = gpus[0].device
            print(f"{self.device.name}, {self.device.mem_total_mib} MiB, driver {nvml.driver}")
            if others := gpus[0].processes():
                print(f"Other processes on this GPU: {len(others)}. Their work counts as error.")

    @contextlib.contextmanager
    def gpu(self):
        """NVML stays closed in between, so that "without the recorder" means no client at all."""
        with Nvml() as nvml:
            yield next(gpu for gpu in nvml.gpus() if gpu.uuid == self.device.uuid)

    def section(self, title, lines):
        print(f"\n{title}", flush=True)
        try:
            for line in lines:
                print(f"  {line}", flush=True)
        except Exception as error:
            print(f"  Failed: {error!r}", flush=True)
            self.misses.append(f"the section '{title}' failed")

    def idle(self):
        with opened(self.device.uuid) as driver:
            yield from ring_probes.idle_ring(driver, self.seconds / 2)
            yield from probes.at_rest(driver)
        with self.gpu() as gpu:
            reading = gpu.read()
            yield f"Memory in use: {shown(reading.mem_mib, 'd')} MiB ({reading.mem_method})"
            yield f"Power: {shown(reading.power_w, '.0f')} W"

    def busy(self):
        with opened(self.device.uuid) as driver:
            cursor = driver.cursor()
            with self.load.playing(self.seconds):
                yield from ring_probes.busy_ring(driver, cursor, 0.8 * self.seconds)
            time.sleep(MARGIN_S)
            yield from ring_probes.duty_cycles(driver, self.load, self.brief_s)
            yield from probes.gpm_scale(driver, self.load, self.seconds / 4)

    def per_process(self, words):
        with opened(self.device.uuid) as driver, contextlib.ExitStack() as stack:
            loads = [self.load]
            # Any other mode refuses a second process.
            mode = attempt(pynvml.nvmlDeviceGetComputeMode, driver.card)
            if mode == pynvml.NVML_COMPUTEMODE_DEFAULT:
                loads.append(stack.enter_context(Load(words, self.device.uuid)))
                loads[-1].answer()
            time.sleep(MARGIN_S)
            yield from ring_probes.use_per_process(driver, loads, self.brief_s)

    def tiny_kernel(self):
        with opened(self.device.uuid) as driver:
            yield from probes.signals(driver, self.load, self.brief_s)

    def calls(self):
        with self.load.playing(self.seconds / 2), self.gpu() as gpu:
            yield from probes.latencies(gpu, self.seconds / 3)

    def accuracy(self):
        yield f"{'':<18}{'utilization, %':^38}{'peak memory, MiB':>22}"
        titles = ("true", "gpueff", "error", "smi", "method", "true", "gpueff", "error", "smi")
        yield f"{'load':<18}" + "".join(f"{title:>7}" for title in titles)
        context_mib = None
        for name, (on_s, off_s, share) in LOADS.items():
            mem_mib = int(share * (self.device.mem_total_mib or 4096)) // 2 * 2
            with (
                nvidia_smi(self.device.index) as smi,
                recording(self.device.uuid, self.interval_s) as recorded,
            ):
                time.sleep(MARGIN_S)
                busy_s = self.load.play(self.seconds, on_s, off_s, mem_mib).busy_s
                time.sleep(MARGIN_S)
            self.costs.append(recorded.cost)
            if not mem_mib:
                context_mib = recorded.gpu.usage.mem_peak_mib
            cells = self._utilization(name, busy_s, recorded, smi)
            cells += self._memory(name, (context_mib or 0) + mem_mib, recorded.gpu.usage, smi)
            yield f"{name:<18}" + "".join(f"{cell:>7}" for cell in cells)
        yield "True memory is what the idle load held, plus what each load asked for."

    def _utilization(self, name, busy_s, recorded, smi):
        seconds, found_pct = recorded.cost.seconds, recorded.gpu.usage.util_pct
        true_pct = 100 * busy_s / seconds
        smi_pct = None if smi.busy_s is None else 100 * smi.busy_s / seconds
        error = None if found_pct is None else found_pct - true_pct
        # The slices of an A100 or A30 have no utilization.
        missed = not self.device.slice_profile if error is None else abs(error) > MAX_ERROR_POINTS
        if missed:
            self.misses.append(f"utilization at '{name}'")
        cells = [shown(true_pct, ".1f"), shown(found_pct, ".1f"), shown(error, "+.2f")]
        return [*cells, shown(smi_pct, ".1f"), recorded.gpu.method or "-"]

    def _memory(self, name, true_mib, usage, smi):
        error = None if usage.mem_peak_mib is None else usage.mem_peak_mib - true_mib
        if error is None or abs(error) > MAX_ERROR_MIB:
            self.misses.append(f"memory at '{name}'")
        cells = [true_mib, shown(usage.mem_peak_mib, "d"), shown(error, "+d")]
        return [*cells, shown(smi.mem_peak_mib, ".0f")]

    def cost(self):
        last, seconds = self.costs[-1], sum(cost.seconds for cost in self.costs)
        cpu_pct = 100 * sum(cost.cpu_s for cost in self.costs) / seconds
        yield f"CPU: {cpu_pct:.3f}% of one core, polling every {self.interval_s:g} s"
        yield f"Peak memory: {max(cost.peak_mib for cost in self.costs):.1f} MiB"
        client_mib = last.after_init_mib - last.before_init_mib
        yield f"NVML's client: {client_mib:.1f} MiB, and {last.init_s:.2f} s to start"
        yield f"Devices held open: {', '.join(last.devices) or 'none'}"
        yield f"Still open after NVML is closed: {', '.join(last.devices_after) or 'none'}"

    def slowdown(self):
        rates = {False: [], True: []}
        for pair in range(self.pairs):
            # Without, with, with, without: a steady drift, as from heat, cancels out.
            for recorded in (False, True) if pair % 2 else (True, False):
                rates[recorded].append(self._rate(recorded))
        loss_pct, noise_pct = slowdown_pct(rates[False], rates[True])
        yield f"{loss_pct:+.3f}% over {self.pairs} pairs; noise {noise_pct:.3f}% (2 std. errors)"
        if loss_pct + noise_pct < MAX_SLOWDOWN_PCT:
            yield f"That is under the target of {MAX_SLOWDOWN_PCT}%."
        elif loss_pct - noise_pct < MAX_SLOWDOWN_PCT:
            yield f"The target of {MAX_SLOWDOWN_PCT}% is within the noise; more --pairs narrow it."
        else:
            yield f"That is above the target of {MAX_SLOWDOWN_PCT}%, by more than the noise."
            self.misses.append("slowdown")

    def _rate(self, recorded):
        """Over one interval, which holds one poll."""
        warm_up_s = self.interval_s / 5
        with contextlib.ExitStack() as stack:
            with self.load.playing(warm_up_s):
                if recorded:
                    stack.enter_context(recording(self.device.uuid, self.interval_s))
            # NVML can take seconds to start, and a GPU that has rested runs at another speed.
            self.load.play(warm_up_s)
            return self.load.play(self.interval_s).batches_per_s


def main():
    seconds, pairs, interval_s, python, module = sys.argv[1:]
    began_s = time.monotonic()
    check = Check(float(seconds), int(pairs), float(interval_s))
    check.section("NVML on the idle GPU", check.idle())
    with Load([python, "-m", module], check.device.uuid) as check.load:
        print(f"\nLoads are made by {check.load.answer().name}.")
        check.section("NVML under load", check.busy())
        check.section("Use per process", check.per_process([python, "-m", module]))
        check.section("A tiny kernel that is always running", check.tiny_kernel())
        check.section("Latency of each call, under load", check.calls())
        check.section("The recorder beside the truth and nvidia-smi", check.accuracy())
        check.section("The recorder's cost", check.cost())
        check.section("The load's slowdown by the recorder", check.slowdown())
    outcome = f"Missed: {'; '.join(check.misses)}." if check.misses else "No target was missed."
    print(f"\n{outcome} The check took {time.monotonic() - began_s:.0f} s.")
    return 1 if check.misses else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (GpueffError, RuntimeError) as failure:
        sys.exit(f"check-gpu: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
