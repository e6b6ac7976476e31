"""Asks NVML for one device's counters, and only now and then for those that cannot answer."""

from collections.abc import Callable
from typing import Any

import pynvml

from gpueff.base.log import log_lightly
from gpueff.slurm_hooks.devices.bindings import check_bindings
from gpueff.slurm_hooks.devices.readings import ABSURD

check_bindings()  # Every module that calls NVML imports this one first.

NOTHING_NEW: Any = ()
# Besides NVMLError, the bindings raise whatever a missing symbol or a garbled answer leads to.
FAILURES = Exception

_UNSUPPORTED = "this GPU or its driver does not report it"
_FINAL_ERRORS = {
    pynvml.NVML_ERROR_NOT_SUPPORTED: _UNSUPPORTED,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND: _UNSUPPORTED,
    pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH: _UNSUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION: "the driver refuses to report it",
}
_ABSURD_IN_A_ROW = 3
# How often a counter that was given up is passed over before the next try.
_SHORT_REST, _LONG_REST = 4, 60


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
        self._answered: set[str] = set()
        self._rest: dict[str, int] = {}
        # Counter: why. One that a caller enters here is never asked for.
        self.given_up: dict[str, str] = {}
        self.lost = False

    def ask(self, counter: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """The call's answer; None on any failure, and NOTHING_NEW for an empty list of samples."""
        if self.lost or (counter in self.given_up and not self._is_due(counter)):
            return None
        try:
            answer = function(*arguments)
        except FAILURES as error:
            code = getattr(error, "value", None)
            if code not in (pynvml.NVML_ERROR_NOT_FOUND, pynvml.NVML_SUCCESS):
                self._note_failure(counter, code)
                return None
            answer = NOTHING_NEW
        self._answered.add(counter)
        if self.given_up.get(counter) != ABSURD:
            self.given_up.pop(counter, None)
        return answer

    def _is_due(self, counter: str) -> bool:
        rest = self._rest.get(counter)
        if rest:
            self._rest[counter] -= 1
        return rest == 0

    def _note_failure(self, counter: str, code: int | None) -> None:
        if code == pynvml.NVML_ERROR_GPU_IS_LOST:
            self.lost = True
            log_lightly("error", "GPU lost", gpu=self._label)
        elif code in _FINAL_ERRORS:
            self._give_up(counter, _FINAL_ERRORS[code])

    def _give_up(self, counter: str, why: str) -> None:
        self.given_up[counter] = why
        self._rest[counter] = _SHORT_REST if counter in self._answered else _LONG_REST

    def within(self, counter: str, value: Any, highest: float) -> Any:
        """The value if it is a plausible number, else None."""
        if value is None or value is NOTHING_NEW:
            return None
        if 0 <= value <= highest:
            self._absurd.pop(counter, None)
            self.given_up.pop(counter, None)
            return value
        in_a_row = self._absurd[counter] = self._absurd.get(counter, 0) + 1
        if in_a_row >= _ABSURD_IN_A_ROW:
            self._give_up(counter, ABSURD)
        if in_a_row == _ABSURD_IN_A_ROW:
            log_lightly(
                "warning", "absurd counter left out", gpu=self._label, counter=counter, value=value
            )
        return None

    def number(self, counter: str, highest: float, *call: Any) -> Any:
        return self.within(counter, self.ask(counter, *call), highest)
