"""The site's GPU types as `gpueff gpus` shows them: as data, and as a table made from that."""

from typing import Any

from gpueff.advice.request import Gres, RequestChange
from gpueff.base.layout import blocks, paragraph, table
from gpueff.base.text import printable
from gpueff.base.units import memory, rough_time
from gpueff.inventory.eligibility import Place, places, preemption
from gpueff.inventory.model import GpuType, Inventory
from gpueff.reports.job.guidance import quoted
from gpueff.reports.job.sbatch import sbatch_options
from gpueff.settings.load import Settings

Entry = dict[str, Any]

_HEADER = ("GPU", "Memory", "Total", "Free", "Partition", "CPUs/GPU", "RAM/GPU", "Wait", "Request")
_NOMINAL = "~ nominal, from a name or a data sheet; no recorder has seen it yet"
_UNKNOWN = "? unknown until a job is recorded there, or an admin configures it"
_INEXACT = "! the request may also land on another type in that partition"


def type_entries(inventory: Inventory, settings: Settings) -> list[Entry]:
    """An entry for each type. One that only hidden partitions have is left out, as in sinfo."""
    entries = [_type_entry(each, inventory, settings) for each in inventory.types]
    return [entry for entry in entries if entry["offers"]]


def _type_entry(gpu_type: GpuType, inventory: Inventory, settings: Settings) -> Entry:
    shown = [place for place in places(inventory, gpu_type) if not place.partition.hidden]
    offers = [_offer_entry(place, inventory, settings) for place in shown]
    offers.sort(key=lambda offer: len(offer["conditions"]))
    hardware = gpu_type.hardware
    return {
        "gres": gpu_type.gres,
        "partitions": [offer["partition"] for offer in offers],
        "model": hardware.model,
        "label": hardware.label if hardware.model or hardware.profile else None,
        "slice": hardware.profile,
        "mem_mib": hardware.mem_mib,
        "mem_source": hardware.mem_source,
        "count": gpu_type.count,
        "free": gpu_type.free,
        "down": gpu_type.down,
        "offers": offers,
    }


def _offer_entry(place: Place, inventory: Inventory, settings: Settings) -> Entry:
    offer = place.offer
    cpus, ram_mib = place.per_gpu(settings)
    if offer.node_gpus:
        cpus = cpus or max(1, offer.node_cpus // offer.node_gpus)
        ram_mib = ram_mib or offer.node_ram_mib / offer.node_gpus
    gres, nodes = (Gres(place.type.gres), None) if place.type.has_gres else (None, 1)
    request = RequestChange(offer.partition, nodes, gres, constraint=offer.constraint or None)
    return {
        "partition": offer.partition,
        "sbatch": sbatch_options(request),
        "exact": offer.constraint is not None,
        "cpus_per_gpu": cpus,
        "ram_mib_per_gpu": None if ram_mib is None else int(ram_mib),
        "wait_s": offer.wait_s,
        "conditions": _conditions(place, inventory, settings),
    }


def _conditions(place: Place, inventory: Inventory, settings: Settings) -> list[str]:
    name, partition = place.offer.partition, place.partition
    conditions = {
        "closed": not partition.open,
        "by group": partition.users is not None,
        "by account": partition.allow_accounts is not None or bool(partition.deny_accounts),
        "by QOS": partition.allow_qos is not None or bool(partition.deny_qos),
        "reserved": partition.needs_reservation or not place.offer.unreserved,
        "preemptible": preemption(name, inventory, settings) > 0,
        "paid": settings.site.partition(name).paid,
        "whole nodes": place.is_whole_node(settings),
    }
    return [condition for condition, holds in conditions.items() if holds]


def type_table(entries: list[Entry]) -> str:
    if not entries:
        return "Slurm lists no GPUs on this cluster."
    rows = [list(_HEADER)]
    for entry in entries:
        first, *others = entry["offers"]
        rows.append(_type_cells(entry) + _offer_cells(first))
        rows += [["", "", "", "", *_offer_cells(offer)] for offer in others]
    rows = [[printable(cell) for cell in row] for row in rows]
    offers, align = [offer for entry in entries for offer in entry["offers"]], "<>>><>>><"
    if all(offer["wait_s"] is None for offer in offers):
        wait = _HEADER.index("Wait")
        rows, align = [row[:wait] + row[wait + 1 :] for row in rows], align[:wait] + "<"
    notes = {
        _NOMINAL: any(entry["mem_source"] == "nominal" for entry in entries),
        _UNKNOWN: not all(entry["mem_mib"] for entry in entries),
        _INEXACT: not all(offer["exact"] for offer in offers),
    }
    return blocks(table(rows, align), _remarks(entries) + [note for note in notes if notes[note]])


def _name(entry: Entry) -> str:
    return str(entry["label"] or entry["gres"] or "unknown")


def _type_cells(entry: Entry) -> list[str]:
    size = memory(entry["mem_mib"]) if entry["mem_mib"] else "?"
    if entry["mem_source"] == "nominal":
        size = f"~{size}"
    return [_name(entry), size, _number(entry["count"]), _number(entry["free"])]


def _offer_cells(offer: Entry) -> list[str]:
    request = " ".join(map(quoted, offer["sbatch"][1:]))
    return [
        offer["partition"],
        _number(offer["cpus_per_gpu"]),
        f"{offer['ram_mib_per_gpu'] // 1024} GiB" if offer["ram_mib_per_gpu"] else "-",
        "-" if offer["wait_s"] is None else rough_time(offer["wait_s"]),
        request if offer["exact"] else f"{request} !",
    ]


def _number(count: int | None) -> str:
    return "-" if count is None else str(count)


def _remarks(entries: list[Entry]) -> list[str]:
    where: dict[str, dict[str, None]] = {}
    for entry in entries:
        label = _name(entry)
        for offer in entry["offers"]:
            for condition in offer["conditions"]:
                place = offer["partition"]
                if condition == "reserved":
                    place = f"{label} in {place}"
                where.setdefault(condition, {})[place] = None
        if entry["down"]:
            where.setdefault("down or drained", {})[f"{label} ({entry['down']})"] = None
    remarks = [
        f"{'Limited ' + what if what.startswith('by ') else what.capitalize()}: {', '.join(names)}."
        for what, names in where.items()
    ]
    remarks.insert(0, "Add --partition=NAME to the request.")
    return [line for remark in remarks for line in paragraph(remark, "  ", "")]
