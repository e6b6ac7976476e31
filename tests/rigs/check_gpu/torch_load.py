"""Loads made of PyTorch's matrix products. With the argument `cpu`, they need no GPU."""

import math
import sys
import time

import torch

from tests.rigs.check_gpu.serving import SHORT_KERNEL_S, serve

KERNEL_S = 0.001  # Long beside the time that it takes to launch one.
BATCH_S = 0.01
LARGEST_SIDE = 8192
LONG_KERNEL_S = 0.05
CYCLES_PER_S = 1.5e9  # A first guess; each kernel corrects it.


class TorchEngine:
    def __init__(self, device):
        self.name = f"PyTorch {torch.__version__} on {device}"
        self._device = device
        self._held = None
        self._kernels = 1
        side = 128
        while (kernel_s := self._time_one(side)) < KERNEL_S and side < LARGEST_SIDE:
            side *= 2
        self._kernels = max(1, round(BATCH_S / kernel_s))
        self._cycles_per_s = CYCLES_PER_S
        self.hold(0)
        for _ in range(3):  # The first loads the kernel, and its time says nothing.
            self._spin_once(BATCH_S)

    def _time_one(self, side):
        self._factor = torch.rand(side, side, device=self._device)
        self._product = torch.empty_like(self._factor)
        times_s = []
        for _ in range(5):  # The first loads cuBLAS.
            start_s = time.perf_counter()
            self.work()
            times_s.append(time.perf_counter() - start_s)
        return min(times_s)

    def work(self):
        for _ in range(self._kernels):
            torch.mm(self._factor, self._factor, out=self._product)
        if self._device == "cuda":
            torch.cuda.synchronize()

    def spin(self, seconds, share):
        kernel_s = SHORT_KERNEL_S if share < 1 else LONG_KERNEL_S
        start_s, busy_s = time.monotonic(), 0.0
        # Waits without sleeping, which is too coarse for these kernels.
        while (passed_s := time.monotonic() - start_s) < seconds:
            if busy_s <= share * passed_s:
                busy_s += self._spin_once(kernel_s)
        return busy_s

    def _spin_once(self, seconds):
        """The true length of one kernel, which is asked to take `seconds`."""
        if self._device == "cpu":
            start_s = time.perf_counter()
            time.sleep(seconds)
            return time.perf_counter() - start_s
        cycles = math.ceil(seconds * self._cycles_per_s)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        torch.cuda._sleep(cycles)  # One thread that counts cycles.
        end.record()
        end.synchronize()
        took_s = start.elapsed_time(end) / 1000
        self._cycles_per_s = cycles / took_s
        return took_s

    def hold(self, mem_mib):
        """`empty` runs no kernel, and without its cache PyTorch holds just what is asked."""
        self._held = None
        torch.cuda.empty_cache()
        self._held = torch.empty(mem_mib << 20, dtype=torch.uint8, device=self._device)


if __name__ == "__main__":
    serve(TorchEngine(sys.argv[1] if sys.argv[1:] else "cuda"))
