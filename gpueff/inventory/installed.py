"""How many GPUs of each type a cluster has, and had before. Pure."""

from collections import Counter
from collections.abc import Iterator

from gpueff.inventory.model import EarlierCounts, GpuType, Inventory

_MAX_CHANGES = 200  # Every job's report reads the inventory.


def type_name(gpu_type: GpuType) -> str:
    """The label that runs on this type have; its GRES type where the model is not known."""
    hardware = gpu_type.hardware
    return hardware.label if hardware.card or hardware.profile else gpu_type.gres or hardware.label


def installed_counts(inventory: Inventory) -> dict[str, int | None]:
    """The cards or slices by the type's name; None where a node's number is not known."""
    counts: dict[str, int | None] = {}
    for each in inventory.types:
        so_far = counts.get(name := type_name(each), 0)
        counts[name] = None if so_far is None or each.count is None else so_far + each.count
    return counts


def count_history(earlier: Inventory, fresh: Inventory, now: float) -> list[EarlierCounts]:
    """The fresh inventory's `earlier_counts`."""
    history = earlier.earlier_counts
    if earlier.types and _has_changed(earlier, fresh):
        history = [*history, EarlierCounts(now, installed_counts(earlier))][-_MAX_CHANGES:]
    names = _new_names(earlier, fresh)
    return [
        EarlierCounts(each.until, {names.get(name, name): n for name, n in each.counts.items()})
        for each in history
    ]


def _new_names(earlier: Inventory, fresh: Inventory) -> dict[str, str]:
    """The names that recorders have given to types that were known only from Slurm."""
    before, after, names = installed_counts(earlier), installed_counts(fresh), {}
    for old in earlier.types:
        heirs = {type_name(each) for each in fresh.types if each.gres == old.gres} - set(before)
        was_guessed = old.hardware.mem_source != "recorder"
        if was_guessed and type_name(old) not in after and len(heirs) == 1:
            names[type_name(old)] = heirs.pop()
    return names


def _has_changed(earlier: Inventory, fresh: Inventory) -> bool:
    """Whether GPUs came or went. A type's name also changes when a recorder first sees it."""
    seen = {type_name(each) for each in earlier.types if each.hardware.mem_source == "recorder"}
    before, after = installed_counts(earlier), installed_counts(fresh)
    if any((after.get(name) or 0) < (before[name] or 0) for name in seen):
        return True
    is_known = None not in before.values()
    return is_known and _by_gres(earlier) != _by_gres(fresh)


def _by_gres(inventory: Inventory) -> Counter[str | None]:
    counts: Counter[str | None] = Counter()
    for each in inventory.types:
        counts[each.gres] += each.count or 0
    return counts


def installed_spans(
    inventory: Inventory, name: str, start: float, end: float
) -> Iterator[tuple[float, float, int | None]]:
    """The start, the end and the type's count of each part of a period."""
    for each in [*inventory.earlier_counts, EarlierCounts(end, installed_counts(inventory))]:
        if (until := min(each.until, end)) > start:
            yield start, until, each.counts.get(name, 0)
            start = until
