"""Checks NVIDIA's bindings, and loads them for a process that must stay small."""

import contextlib
import ctypes
import importlib
import sys
import types

from gpueff.base.errors import GpueffError

_UTIL = "ctypes.util"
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


def load_bindings_lightly() -> None:
    """pynvml imports `find_library`, which it never calls, and with it 1.2 MiB of modules."""
    if _UTIL in sys.modules:
        return
    deferred = types.ModuleType(_UTIL)
    vars(deferred)["find_library"] = _find_library
    sys.modules[_UTIL] = vars(ctypes)["util"] = deferred
    try:
        # A release that wants more of that module gets it in the ordinary import that follows.
        with contextlib.suppress(ImportError, AttributeError):
            importlib.import_module("pynvml")
    finally:
        del sys.modules[_UTIL]


def _find_library(name: str) -> str | None:
    from ctypes.util import find_library

    return find_library(name)
