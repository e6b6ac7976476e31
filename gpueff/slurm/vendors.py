"""Tells GPUs that are not NVIDIA's, and so beyond NVML. A vendor of None is NVIDIA, or unknown."""

import os
import re
from collections.abc import Iterable

from gpueff.slurm.conf_files import Line
from gpueff.slurm.gres_text import gres_counts

_BY_AUTODETECT = {"rsmi": "AMD", "oneapi": "Intel", "nrt": "AWS Neuron"}
_BY_FLAG = {"amd_gpu_env": "AMD", "intel_gpu_env": "Intel"}
_BY_MODEL = {
    "AMD": re.compile(r"radeon|instinct|(?<![a-z])(mi[-_]?\d{2,3}|gfx\d{3}|rocm)"),
    "Intel": re.compile(r"gaudi|(?<![a-z])(pvc(?![a-z])|max[-_]?1[15]\d0)"),
}
_BY_MAKER = {"amd": "AMD", "intel": "Intel"}
_AMD_DEVICE, _NVIDIA_DEVICE = "/dev/kfd", "/dev/nvidiactl"


def type_vendor(gres_type: str) -> str | None:
    """The vendor that a GRES type names. In a longer name, as a100_amd, a maker is the CPU's."""
    return _BY_MAKER.get(gres_type.lower()) or _model_vendor(gres_type)


def _model_vendor(text: str) -> str | None:
    return next((name for name, model in _BY_MODEL.items() if model.search(text.lower())), None)


def unit_vendor(line: Line) -> str | None:
    """The vendor of one GPU in gres.conf."""
    flags = line.get("flags", "").lower().split(",")
    flagged = [_BY_FLAG[flag] for flag in flags if flag in _BY_FLAG]
    if len(flagged) == 1 and "nvidia_gpu_env" not in flags:
        return flagged[0]
    return type_vendor(line.get("type", ""))


def node_vendor(node: Line, autodetect: str, gpu_lines: list[Line]) -> str | None:
    """The vendor of all GPUs of this host, whose line in slurm.conf is `node`."""
    if autodetect in _BY_AUTODETECT:
        return _BY_AUTODETECT[autodetect]
    if autodetect in ("nvml", "nvidia"):
        return None
    by_type = [type_vendor(gres_type or "") for gres_type in gres_counts(node.get("gres", ""))]
    by_line = list(map(unit_vendor, gpu_lines))
    if any(by_type + by_line) or os.path.exists(_NVIDIA_DEVICE):
        return _common(by_type) or _common(by_line)
    # Among features, a bare "amd" or "intel" is the CPU's maker.
    names_nvidia = any("nvidia" in value for line in gpu_lines for value in line.values())
    featured = _model_vendor(node.get("features") or node.get("feature", ""))
    return featured or ("AMD" if os.path.exists(_AMD_DEVICE) and not names_nvidia else None)


def _common(vendors: Iterable[str | None]) -> str | None:
    distinct = set(vendors)
    return distinct.pop() if len(distinct) == 1 else None
