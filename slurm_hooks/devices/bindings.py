"""Checks that NVIDIA's own bindings are installed."""

import importlib

from gpueff.base.errors import GpueffError

_RECENT_NAME = "nvmlDeviceGetProcessesUtilizationInfo"  # The newest that is called, of 12.550.


def check_bindings() -> None:
    """Raises GpueffError unless `pynvml` is nvidia-ml-py's. Older packages took the same name."""
    cure = "pip install --force-reinstall nvidia-ml-py"
    try:
        module = importlib.import_module("pynvml")
    except ImportError:
        raise GpueffError(f"the Python package nvidia-ml-py is missing; run `{cure}`") from None
    if hasattr(module, "__path__"):
        raise GpueffError(
            "the old Python package pynvml hides nvidia-ml-py; run `pip uninstall pynvml`"
        )
    if not hasattr(module, _RECENT_NAME):
        raise GpueffError(f"an old pynvml.py has taken the place of nvidia-ml-py's; run `{cure}`")
