"""The one parser of GRES text, in each form that Slurm prints or takes."""

import functools
import re
from collections import Counter
from dataclasses import dataclass

from gpueff.slurm.values import amount, expand_hosts

SHARES = ("shard", "mps")  # The GRES that are parts of a GPU.
_ENTRY = re.compile(r"((?:[^,(]|\(null\))+)(?:\(([^)]*)\))?")


@dataclass(frozen=True)
class Gres:
    """One entry, such as gpu:a100:2(IDX:0-1) or gres/gpu:a100=2."""

    name: str  # In lower case.
    type: str | None
    count: int
    states_count: bool  # An entry without a count means one.
    detail: str  # What stands in parentheses.

    @property
    def positions(self) -> list[int]:
        """Which of the node's devices are meant, from such as (IDX:0,2-3)."""
        label, _, ranges = self.detail.partition(":")
        return list(map(int, expand_hosts(f"[{ranges}]"))) if label == "IDX" else []

    @property
    def busy_devices(self) -> int:
        """How many GPUs have a share in use, from such as (0/8,3/8); 0 without that list."""
        return len(re.findall(r"(?:^|,)[1-9]\d*/\d", self.detail))


@functools.lru_cache(maxsize=1024)  # The tasks of an array all have the same text.
def parse_gres(text: str) -> tuple[Gres, ...]:
    """The entries of a node's GRES, a job's request or allocation, or a list of TRES."""
    return tuple(_entry(words.strip(), detail) for words, detail in _ENTRY.findall(text))


def _entry(words: str, detail: str) -> Gres:
    key, is_tres, value = re.sub("^gres[:/]", "", words).partition("=")
    name, *parts = key.split(":")
    parts = [part for part in parts if part != "no_consume"]
    if is_tres:
        count: float | None = amount(value) or 0
    elif detail.startswith("CNT:"):
        count = amount(detail.removeprefix("CNT:"))
    elif (count := amount(parts[-1].upper()) if parts else None) is not None:
        parts.pop()
    gres_type = None if parts in ([], [""], ["(null)"]) else ":".join(parts)
    is_stated = count is not None
    return Gres(name.lower(), gres_type, 1 if count is None else int(count), is_stated, detail)


def entries_of(text: str, *names: str) -> list[Gres]:
    """The entries that have one of these names."""
    return [entry for entry in parse_gres(text) if entry.name in names]


def names_gpus(text: str) -> bool:
    """Whether the text names GPUs, or shares of one."""
    return bool(entries_of(text, "gpu", *SHARES))


def gres_counts(text: str, name: str = "gpu") -> dict[str | None, int]:
    """The counts above 0 by type, where None is the untyped count."""
    counts: Counter[str | None] = Counter()
    echoes: Counter[str | None] = Counter()
    for entry in entries_of(text, name):
        # Slurm adds up a type's entries, but may show it once more as gpu:h200:h200:8.
        if entry.type and ":" in entry.type:
            echoes[entry.type.partition(":")[0]] += entry.count
        else:
            counts[entry.type] += entry.count
    return dict(counts | echoes)


def tres_counts(text: str, name: str = "gpu") -> tuple[int | None, dict[str, int]]:
    """The total in a list of TRES, and the counts by type.

    Typed entries repeat the untyped count, and either can be missing.
    """
    entries = [entry for entry in entries_of(text, name) if entry.count]
    by_type = {entry.type: entry.count for entry in entries if entry.type}
    untyped = sum(entry.count for entry in entries if not entry.type)
    return untyped or sum(by_type.values()) or None, by_type
