"""Jobstats' comment format, which reportseff and Job Defense Shield read."""

import base64
import json
import re
import zlib
from dataclasses import dataclass, field
from typing import Any

from gpueff.base.validation import build
from gpueff.model.from_comment import rebuilt_gpu, rebuilt_record
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.record import Device, GpuRecord
from gpueff.model.run import Run
from gpueff.model.source import Source

PREFIX = "JS1:"
NO_DATA = "JS1:None"
MAX_UNPACKED_BYTES = 4 << 20
_MAX_COMMENT_BYTES = 65535
_GZIP = 31  # zlib's window bits for a gzip wrapper.
_MIB = 1 << 20
_CARD_NUMBER = re.compile(r"[0-9]{1,3}")


@dataclass
class _Node:
    gpu_utilization: dict[str, float | None] = field(default_factory=dict)
    gpu_used_memory: dict[str, float | None] = field(default_factory=dict)
    gpu_total_memory: dict[str, float | None] = field(default_factory=dict)


@dataclass
class _Ours:
    start: int
    coverage_pct: float
    # By node, NVML's index for each key, since keys are minor numbers or mere places.
    indices: dict[str, dict[str, int | None]] = field(default_factory=dict)


@dataclass
class _Summary:
    nodes: dict[str, _Node]
    gpueff: _Ours | None = None  # The other readers ignore a key that they do not know.


def js1_comment(run: Run) -> str:
    """The run's comment, or NO_DATA if a figure is unknown: other readers crash on null or 0."""
    job, gpus = run.job, run.gpus
    needed = [job.cpus, job.ram_mib, job.elapsed_s, *(gpu.device.mem_total_mib for gpu in gpus)]
    known = [job.cpu_time_s, job.ram_used_mib]
    known += [figure for gpu in gpus for figure in (gpu.usage.util_pct, gpu.usage.mem_peak_mib)]
    if not gpus or run.missing_nodes or not all(needed) or None in known:
        return NO_DATA
    by_node: dict[str, list[HeldGpu]] = {}
    for gpu in gpus:
        by_node.setdefault(gpu.node, []).append(gpu)
    summary = {
        "gpus": len(gpus),
        "total_time": job.elapsed_s,
        "nodes": {node: _node_summary(job, held, len(by_node)) for node, held in by_node.items()},
        "gpueff": {
            "start": job.start,
            "coverage_pct": round(run.figures.coverage_pct or 0, 1),
            "indices": {
                node: {key: gpu.device.index for key, gpu in _by_key(held).items()}
                for node, held in by_node.items()
            },
        },
    }
    packer = zlib.compressobj(9, wbits=_GZIP)
    packed = packer.compress(json.dumps(summary, separators=(",", ":")).encode()) + packer.flush()
    comment = PREFIX + base64.b64encode(packed).decode()
    return comment if len(comment) <= _MAX_COMMENT_BYTES else NO_DATA


def _by_key(gpus: list[HeldGpu]) -> dict[str, HeldGpu]:
    minors = [gpu.device.minor for gpu in gpus]
    distinct = None not in minors and len(set(minors)) == len(gpus)
    return {str(minors[place] if distinct else place): gpu for place, gpu in enumerate(gpus)}


def _node_summary(job: Job, gpus: list[HeldGpu], node_count: int) -> dict[str, Any]:
    """One node's entry. sacct gives CPU and RAM for the whole job, so each gets an equal part."""
    by_id = _by_key(gpus)
    cpus = (job.cpus or 0) / node_count
    return {
        "cpus": int(cpus) if cpus.is_integer() else cpus,
        "total_time": round((job.cpu_time_s or 0) / node_count, 1),
        "total_memory": round((job.ram_mib or 0) * _MIB / node_count),
        "used_memory": round((job.ram_used_mib or 0) * _MIB / node_count),
        "gpu_utilization": {key: round(g.usage.util_pct or 0, 1) for key, g in by_id.items()},
        "gpu_used_memory": {key: (g.usage.mem_peak_mib or 0) * _MIB for key, g in by_id.items()},
        "gpu_total_memory": {key: (g.device.mem_total_mib or 0) * _MIB for key, g in by_id.items()},
    }


def _unpack(comment: str) -> _Summary | None:
    if not comment.startswith(PREFIX):
        return None
    try:
        packed = base64.b64decode(comment.removeprefix(PREFIX))
        text = zlib.decompressobj(_GZIP).decompress(packed, MAX_UNPACKED_BYTES)
        return build(_Summary, json.loads(text))  # Text that the cap cut short is no JSON.
    except (ValueError, RecursionError, zlib.error):
        return None


def written_by_gpueff(comment: str) -> bool:
    summary = _unpack(comment)
    return summary is not None and summary.gpueff is not None


def lists_gpus(comment: str) -> bool:
    summary = _unpack(comment)
    nodes = summary.nodes.values() if summary else ()
    return any(node.gpu_utilization or node.gpu_used_memory for node in nodes)


def read_js1_comment(job: Job, comment: str) -> Run | None:
    summary = _unpack(comment)
    if summary is None or (summary.gpueff and summary.gpueff.start != job.start):
        return None
    coverage_pct = min(100, summary.gpueff.coverage_pct) if summary.gpueff else 100
    indices = summary.gpueff.indices if summary.gpueff else {}
    records = [
        rebuilt_record(job, name, gpus)
        for name, node in summary.nodes.items()
        if (gpus := _gpus(job, node, coverage_pct, indices.get(name, {})))
    ]
    if not records or (job.gpu_shares and not summary.gpueff):
        return None  # Jobstats gives a shared GPU's whole use, which is not the job's.
    return Run(job, records, Source.JS1)


def _gpus(
    job: Job, node: _Node, coverage_pct: float, indices: dict[str, int | None]
) -> list[GpuRecord]:
    gpus = []
    for key in {**node.gpu_utilization, **node.gpu_used_memory}:
        util_pct, used = node.gpu_utilization.get(key), node.gpu_used_memory.get(key)
        device = Device(mem_total_mib=round((node.gpu_total_memory.get(key) or 0) / _MIB) or None)
        device.index = indices.get(key, int(key) if _CARD_NUMBER.fullmatch(key) else None)
        util_pct = util_pct if util_pct is not None and util_pct <= 100 else None
        used_mib = None if used is None else round(used / _MIB)
        gpus.append(rebuilt_gpu(job, device, coverage_pct, util_pct, used_mib))
    return gpus
