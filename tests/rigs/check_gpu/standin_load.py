"""The same loads on the stand-in, to test the check itself."""

import os
import time

from tests.rigs.check_gpu.serving import SHORT_KERNEL_S, serve
from tests.rigs.standin import Machine

BATCH_S = 0.02
CONTEXT_MIB = 500


class StandinEngine:
    name = "a simulated load"

    def __init__(self):
        self._machine = Machine.open()
        self._device = os.environ["CUDA_VISIBLE_DEVICES"]
        self._memory = self._start(mem_mib=CONTEXT_MIB)

    def _start(self, **use):
        return self._machine.load(self._device, pid=os.getpid(), **use)

    def work(self):
        kernel = self._start(util=100)
        time.sleep(BATCH_S)
        kernel.stop()

    def spin(self, seconds, share):
        burst = (SHORT_KERNEL_S, SHORT_KERNEL_S / share - SHORT_KERNEL_S) if share < 1 else None
        self._machine.tiny_kernel(self._device, 0, pid=os.getpid(), burst=burst, seconds=seconds)
        time.sleep(seconds)
        return seconds * share

    def hold(self, mem_mib):
        now_s = time.monotonic()
        self._memory.stop(now_s)
        self._memory = self._start(mem_mib=CONTEXT_MIB + mem_mib, start=now_s)


if __name__ == "__main__":
    serve(StandinEngine())
