"""Loads made of PyTorch's matrix products. With the argument `cpu`, they need no GPU."""

import sys
import time

import torch

from tests.check_gpu.serving import serve

KERNEL_S = 0.001  # Long beside the time that it takes to launch one.
BATCH_S = 0.01
LARGEST_SIDE = 8192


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
        self.hold(0)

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

    def hold(self, mem_mib):
        """`empty` runs no kernel, and without its cache PyTorch holds just what is asked."""
        self._held = None
        torch.cuda.empty_cache()
        self._held = torch.empty(mem_mib << 20, dtype=torch.uint8, device=self._device)


if __name__ == "__main__":
    serve(TorchEngine(sys.argv[1] if sys.argv[1:] else "cuda"))
