"""Asks NVML for one device's counters, and stops asking for those that cannot answer."""

from collections.abc import Callable
from typing import Any

import pynvml

from slurm_hooks.log import log_lightly

NOTHING_NEW: Any = ()
# Old drivers' missing symbols raise the second; the bindings' own slips, the third.
FAILURES = (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError, TypeError)

_UNSUPPORTED = "this GPU or its driver does not report it"
_FINAL_ERRORS = {
    pynvml.NVML_ERROR_NOT_SUPPORTED: _UNSUPPORTED,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND: _UNSUPPORTED,
    pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH: _UNSUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION: "the driver refuses to report it",
}
_ABSURD_IN_A_ROW = 3


def optional(function: Callable[..., Any], *arguments: Any) -> Any:
    """The answer to a question that is asked once, or None."""
    try:
        return function(*arguments)
    except FAILURES:
        return None


class Counters:
    def __init__(self, label: str) -> None:
        self._label = label
        self._absurd: dict[str, int] = {}
        self.given_up: dict[str, str] = {}  # Counter: why.
        self.lost = False

    def ask(self, counter: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """None on any failure, and NOTHING_NEW where a list of samples is empty."""
        if self.lost or counter in self.given_up:
            return None
        try:
            return function(*arguments)
        except FAILURES as error:
            code = getattr(error, "value", None)
            if code in (pynvml.NVML_ERROR_NOT_FOUND, pynvml.NVML_SUCCESS):
                return NOTHING_NEW
            if code == pynvml.NVML_ERROR_GPU_IS_LOST:
                self.lost = True
                log_lightly("error", "GPU lost", gpu=self._label)
            elif code in _FINAL_ERRORS:
                self.given_up[counter] = _FINAL_ERRORS[code]
            return None

    def within(self, counter: str, value: Any, highest: float) -> Any:
        """The value if it is a plausible number, else None."""
        if value is None or value is NOTHING_NEW:
            return None
        if 0 <= value <= highest:
            self._absurd.pop(counter, None)
            return value
        self._absurd[counter] = self._absurd.get(counter, 0) + 1
        if self._absurd[counter] == _ABSURD_IN_A_ROW:
            self.given_up[counter] = "the driver reports absurd values"
            log_lightly(
                "warning", "absurd counter left out", gpu=self._label, counter=counter, value=value
            )
        return None

    def number(self, counter: str, highest: float, *call: Any) -> Any:
        return self.within(counter, self.ask(counter, *call), highest)
