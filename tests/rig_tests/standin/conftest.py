import pynvml
import pytest


@pytest.fixture
def boot(standin):
    """Makes a machine and opens NVML on it in this process: the machine, then each GPU's handle."""
    opened = []

    def make(gpus=None):
        machine, _ = standin(gpus, in_process=True)
        pynvml.nvmlInit()
        opened.append(machine)
        return machine, *map(pynvml.nvmlDeviceGetHandleByIndex, range(len(machine.gpus)))

    yield make
    for _ in opened:
        pynvml.nvmlShutdown()
