"""Loads NVIDIA's bindings for a process that must stay small."""

import contextlib
import ctypes
import importlib
import sys
import types

_UTIL = "ctypes.util"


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
