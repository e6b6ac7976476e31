"""Rounds the parts of a whole so that they still add up on the screen."""

import math
from collections.abc import Sequence


def apportion(values: Sequence[float], total: int, owed: Sequence[float] = ()) -> list[int]:
    """Each value rounded up or down, so that they sum to `total`.

    The largest remainders go up, counting what earlier rounding has left `owed` to each.
    """
    values = [round(value, 6) for value in values]  # The noise of a long sum is no remainder.
    rounded = [math.floor(value) for value in values]
    debts = owed or [0.0] * len(values)
    inexact = [index for index, value in enumerate(values) if value > rounded[index]]
    inexact.sort(key=lambda index: rounded[index] - values[index] - debts[index])
    for index in inexact[: max(0, total - sum(rounded))]:
        rounded[index] += 1
    return rounded


def apportion_columns(columns: Sequence[Sequence[float]], totals: Sequence[int]) -> list[list[int]]:
    """Each column rounded to its total, while each row's sum stays close to its true one."""
    owed, result = [0.0] * len(columns[0]), []
    for values, total in zip(columns, totals, strict=True):
        result.append(apportion(values, total, owed))
        owed = [sum(each) - shown for *each, shown in zip(owed, values, result[-1], strict=True)]
    return result


class Unit:
    """The last digit that is shown of a whole, and so of its parts."""

    def __init__(self, decimals: int) -> None:
        self._decimals = decimals

    @classmethod
    def of_hours(cls, whole: float) -> "Unit":
        """Whole hours from 100 up, and else at least two digits: a new site's jobs last seconds."""
        if whole >= 99.95 or whole <= 0:
            return cls(0)
        return cls(max(1, 1 - math.floor(math.log10(whole))))

    def scaled(self, values: Sequence[float]) -> list[float]:
        return [value * 10.0**self._decimals for value in values]

    def split(self, parts: Sequence[float]) -> list[int]:
        """The parts in units, which add up to the rounded whole.

        The first two are quoted in sentences, so they go to the nearest unit if the rest allow it.
        """
        scaled = self.scaled(parts)
        pull = [1.0 if round(part) > part else -1.0 for part in scaled[:2]]
        return apportion(scaled, round(sum(scaled)), pull + [0.0 for _ in scaled[2:]])

    def text(self, units: int, true_value: float) -> str:
        """The figure as shown. What is rounded away is not shown as none."""
        if units:
            return f"{units / 10**self._decimals:,.{self._decimals}f}"
        return f"<{self.text(1, 0)}" if true_value > 0 else "0"

    def texts(self, parts: Sequence[float]) -> list[str]:
        return list(map(self.text, self.split(parts), parts))
