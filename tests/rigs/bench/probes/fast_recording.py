"""The installed recorder's loop and NVML gateway, on a clock that skips instead of sleeping.

`replay|month|whole MONOTONIC_START_S SECONDS`, with skip_time.c preloaded. Prints JSON.
"""

import ctypes
import json
import sys

from gpueff.model.codec import encode
from gpueff.model.record import NodeRecord
from gpueff.settings.recording import Recorder
from gpueff.slurm_hooks.devices.library import Nvml
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import SteadyClock
from gpueff.slurm_hooks.recorder.recording import Recording

DAY_S = 86400
CHECKPOINT_S = 60  # The recorder writes one at each poll, which would take thrice as long here.


class SkippingClock(SteadyClock):
    def __init__(self, monotonic_start_s):
        super().__init__(monotonic_start_s)
        self._skipped_s = ctypes.c_double.in_dll(ctypes.CDLL(None), "skipped_s")
        self.go_to(0)

    def sleep(self, seconds):
        self._skipped_s.value += seconds

    def go_to(self, at_s):
        self.sleep(at_s - self.now_s())


def record(gpus, clock, seconds, on_poll=lambda recording: None):
    def wait(pause_s):
        clock.sleep(min(pause_s, seconds - clock.now_s()))
        return clock.now_s() >= seconds

    recording = Recording(NodeRecord("lab", 1, "n1", 0, 0), gpus, clock, lambda _: Owner.THIS_JOB)
    recording.run(wait, Recorder.interval_s, lambda: on_poll(recording))
    return recording.record()


def replay(gpus, clock, seconds):
    """Each GPU's mean by its method, and a point reading for each second."""
    means = {gpu.method: gpu.usage.util_pct for gpu in record(gpus, clock, seconds).gpus}
    points = []
    for second in range(1, int(seconds) + 1):
        clock.go_to(second)
        points.append(gpus[0].utilization_pct())
    return means, points


def month(gpus, clock, seconds):
    """The most KiB resident and the most bytes in a record, for each day."""
    days = [(0, 0)] * round(seconds / DAY_S)

    def checkpoint(recording):
        if clock.now_s() % CHECKPOINT_S < Recorder.interval_s:
            day = min(int(clock.now_s() / DAY_S), len(days) - 1)
            with open("/proc/self/status") as status:
                resident_kib = int(status.read().partition("VmRSS:")[2].split()[0])
            sizes = resident_kib, len(encode(recording.record()))
            days[day] = tuple(map(max, days[day], sizes))

    (gpu,) = record(gpus, clock, seconds, checkpoint).gpus
    return days, gpu.usage.covered_s


def whole(gpus, clock, seconds):
    """The record, as text."""
    return encode(record(gpus, clock, seconds)).decode()


def main():
    name, start_s, seconds = sys.argv[1:]
    clock = SkippingClock(float(start_s))
    with Nvml() as nvml:
        probe = {"replay": replay, "month": month, "whole": whole}[name]
        answer = probe(nvml.gpus(), clock, float(seconds))
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
