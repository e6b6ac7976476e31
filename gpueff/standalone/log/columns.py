"""Logs with a row for each GPU and poll: --query-gpu's CSV, and dmon."""

import csv
import re
from collections.abc import Sequence

from gpueff.standalone.log.samples import Sample
from gpueff.standalone.log.values import (
    MEMORY,
    PERCENT,
    POWER,
    TEMPERATURE,
    Quantity,
    label,
    measurement,
)

SEPARATORS = "\t;,|"
_BLANKS = " "  # dmon's separator: any run of blanks, or what a spreadsheet put in their place.
_AS_BLANKS = str.maketrans(dict.fromkeys('\t;,"#', " "))
_HEADER_WORD = re.compile(r"util|used|\bsm\b|\bfb\b", re.IGNORECASE)

# A field of Sample: its quantity, and its columns' names without case, punctuation or unit.
# dmon's `mem` and --query-gpu's `utilization.memory` are bandwidth, and mean nothing here.
_FIELDS: dict[str, tuple[Quantity | None, str]] = {
    "date": (None, "date"),
    "stamp": (None, "timestamp time datetime epoch ts unixtime elapsed"),
    "host": (None, "host hostname node"),
    "index": (None, "index gpu gpuindex gpuid idx"),
    "uuid": (None, "uuid gpuuuid"),
    "bus_id": (None, "pcibusid gpubusid busid pcibus"),
    "serial": (None, "serial gpuserial"),
    "name": (None, "name gpuname"),
    "util_pct": (PERCENT, "utilizationgpu gpuutilization gpuutil utilgpu utilization util sm"),
    "encoder_pct": (PERCENT, "utilizationencoder enc"),
    "decoder_pct": (PERCENT, "utilizationdecoder dec"),
    "mem_mib": (MEMORY, "memoryused memused gpumemoryused gpumemused fb"),
    "mem_free_mib": (MEMORY, "memoryfree memfree"),
    "mem_total_mib": (MEMORY, "memorytotal memtotal gpumemorytotal gpumemtotal"),
    "power_w": (POWER, "powerdraw powerdrawaverage powerdrawinstant power pwr"),
    "power_limit_w": (POWER, "powerlimit enforcedpowerlimit"),
    "temperature_c": (TEMPERATURE, "temperaturegpu temperature temp gtemp"),
}
_FIELD_OF = {name: field for field, (_, names) in _FIELDS.items() for name in names.split()}
_SUFFIXES = {"s", "ms", "utc", *PERCENT.units, *MEMORY.units, *POWER.units, *TEMPERATURE.units}


class Layout:
    """Which cell of a row holds what."""

    def __init__(self, names: Sequence[str], separator: str) -> None:
        self.separator = separator
        self.width = max((at + 1 for at, name in enumerate(names) if name.strip()), default=0)
        self.columns: dict[str, tuple[int, str]] = {}  # Each field's position and unit.
        for position, name in enumerate(names):
            field, unit = _meaning(name)
            if field and field not in self.columns:
                self.columns[field] = position, unit
        self._times = [self.columns[f][0] for f in ("date", "stamp") if f in self.columns]
        if self.is_dmon and "stamp" not in self.columns:
            self._times = []  # -o D gives the day alone.
        self._values = {f: each for f, each in self.columns.items() if f not in ("date", "stamp")}

    @property
    def is_dmon(self) -> bool:
        return self.separator == _BLANKS

    @property
    def has_times(self) -> bool:
        return bool(self._times)

    @property
    def has_readings(self) -> bool:
        return "util_pct" in self.columns or "mem_mib" in self.columns

    def sample(self, line: int, text: str) -> Sample | None:
        """The line's sample; None if it is not a whole row."""
        cells = split(text, self.separator)
        if len(cells) < self.width or any(map(str.strip, cells[self.width :])):
            return None
        sample = Sample(line, " ".join([cells[at] for at in self._times]) if self._times else None)
        has_number = False
        for field, (position, unit) in self._values.items():
            cell, (quantity, _) = cells[position], _FIELDS[field]
            try:
                value = measurement(cell, quantity, unit) if quantity else label(cell)
            except ValueError:
                return None
            if value is not None:
                has_number = has_number or quantity is not None
                setattr(sample, field, value)
        # Words alone are a header or a title; a row of [N/A] still marks a poll.
        return sample if has_number or re.search(r"N/A|^\W*\d", text) else None


def split(text: str, separator: str) -> list[str]:
    if separator == _BLANKS:
        return text.translate(_AS_BLANKS).replace(" AM", "AM").replace(" PM", "PM").split()
    # A spreadsheet that expected another separator took each line as one cell, and padded it.
    text = text.rstrip("\n").rstrip(SEPARATORS.replace(separator, ""))
    if '"' not in text:
        return text.split(separator)
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return cells if any(cells[1:]) else "".join(cells).split(separator)


def header_layout(text: str) -> Layout | None:
    """The layout that a line announces, if it is a header."""
    if not _HEADER_WORD.search(text) or "\0" in text:
        return None
    words = split(text.lower(), _BLANKS)
    # pmon's rows are processes.
    if "gpu" in words[:3] and {"sm", "fb"} & set(words) and "pid" not in words:
        return Layout(words, _BLANKS)
    layouts = [Layout(split(text, separator), separator) for separator in SEPARATORS]
    best = max(layouts, key=lambda layout: len(layout.columns))
    alone = best.width == 1 and "utilization.gpu" in text
    return best if best.has_readings and (len(best.columns) > 1 or alone) else None


def named_layout(names: Sequence[str], text: str) -> Layout | None:
    """The layout in which a line is a row of the named columns."""
    if "\0" in text or text.lstrip().startswith("|"):
        return None
    for separator in SEPARATORS + _BLANKS:
        layout = Layout(names, separator)
        sample = layout.sample(0, text)
        if sample and (sample.util_pct, sample.mem_mib) != (None, None):
            return layout
    return None


def _meaning(name: str) -> tuple[str | None, str]:
    """The field that a column's name stands for, and the unit that ends the name."""
    name = name.lower().replace("utilisation", "utilization").replace("i b", "ib")
    words = re.findall(r"[a-z0-9]+|%", name)
    unit = words.pop() if len(words) > 1 and words[-1] in _SUFFIXES else ""
    field = _FIELD_OF.get("".join(words))
    if field == "index" and unit:
        return None, ""  # "GPU %" or "GPU MiB" is no index.
    return field, unit
