"""Numbers as nvidia-smi prints them and as spreadsheets save them again."""

import re
from dataclasses import dataclass
from functools import lru_cache

from gpueff.base.text import printable

_NUMBER = re.compile(r"(-?\d[\d.,']*(?:e[+-]\d\d)?)(%|°?[a-z]*)")
_GROUPED = re.compile(r"([1-9]\d{0,2}(?:([.,])\d{3})(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_MAX_NUMBER_CHARS = 40


@dataclass(frozen=True, eq=False)
class Quantity:
    units: dict[str, float]  # Each in terms of the first.
    highest: float  # Anything above is a driver's junk.


PERCENT = Quantity({"%": 1, "pct": 1, "percent": 1}, 100)
# dmon labels its MiB "MB", and so do people.
MEMORY = Quantity(
    {"mib": 1, "mb": 1, "gib": 1024, "gb": 1024, "kib": 2**-10, "b": 2**-20, "bytes": 2**-20}, 2**22
)
POWER = Quantity({"w": 1, "watts": 1, "mw": 0.001}, 5000)
TEMPERATURE = Quantity({"c": 1, "°c": 1}, 200)


def decimal(text: str, grouped: bool) -> float:
    """The number. With `grouped` it is large or whole, so 1,094 and 1.094 are both 1094."""
    text = "".join(text.replace("'", "").split())
    if grouped and (match := _GROUPED.fullmatch(text)):
        return float(f"{match[1].replace(match[2], '')}.{match[3] or 0}")
    return float(text.replace(",", "."))


@lru_cache(maxsize=4096)  # A log repeats few cells.
def measurement(text: str, quantity: Quantity, header_unit: str = "") -> float | None:
    """The cell's value, or None for [N/A] and its kin. Raises ValueError for another quantity."""
    if len(text) > _MAX_NUMBER_CHARS:
        raise ValueError(text)
    if not any(map(str.isdigit, text)):
        return None
    match = _NUMBER.fullmatch("".join(text.lower().split()))
    unit = (match[2] or header_unit) if match else ""
    if not match or (unit and unit not in quantity.units):
        raise ValueError(text)
    factor = quantity.units[unit] if unit else 1
    value = decimal(match[1], grouped=quantity is MEMORY and factor <= 1) * factor
    return value if 0 <= value <= quantity.highest else None


def label(text: str) -> str | None:
    """A name or an id, or None for [N/A] and its kin."""
    text = " ".join(text.split())
    if text in ("", "-", "N/A", "#N/A") or text.startswith("["):
        return None
    return printable(text[:100])
