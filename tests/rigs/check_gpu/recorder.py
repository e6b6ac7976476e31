"""The real recorder's loop and checkpoints for one GPU, until its input ends; then its own cost.

python -m tests.rigs.check_gpu.recorder UUID INTERVAL_S CHECKPOINT
"""

import contextlib
import json
import os
import re
import select
import sys
import time
from pathlib import Path

from gpueff.base.files import write_atomically
from gpueff.model.codec import encode
from gpueff.model.record import NodeRecord
from gpueff.slurm_hooks.devices.library import Nvml
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import SteadyClock
from gpueff.slurm_hooks.recorder.recording import Recording

SETTLED_S = 20  # The clock starts here, past the frequent polls of a job's first seconds.


def status_mib(key):
    found = re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")  # Some sandboxes leave keys out.


def open_devices():
    paths = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            paths.add(os.readlink(descriptor))
    return sorted(path for path in paths if path.startswith(("/dev/nvidia", "/dev/dxg")))


def main():
    uuid, interval_s, checkpoint = sys.argv[1:]
    cost = {"before_init_mib": status_mib("VmRSS")}
    began_s = time.monotonic()
    with Nvml() as nvml:
        gpus = [gpu for gpu in nvml.gpus() if gpu.uuid == uuid]
        cost |= {"init_s": time.monotonic() - began_s, "after_init_mib": status_mib("VmRSS")}
        clock = SteadyClock(time.monotonic() - SETTLED_S)
        recording = Recording(NodeRecord("", 0, "", 0, 0), gpus, clock, lambda _: Owner.THIS_JOB)
        start_s, start_cpu_s = clock.now_s(), time.process_time()

        def save():
            write_atomically(checkpoint, encode(recording.record()))

        def input_ended(seconds):
            return bool(select.select([sys.stdin], [], [], seconds)[0])

        print("{}", flush=True)
        recording.run(input_ended, float(interval_s), save)
        save()
        cost |= {"seconds": clock.now_s() - start_s, "cpu_s": time.process_time() - start_cpu_s}
        cost |= {"peak_mib": status_mib("VmHWM"), "devices": open_devices()}
    print(json.dumps({**cost, "devices_after": open_devices()}))


if __name__ == "__main__":
    main()
