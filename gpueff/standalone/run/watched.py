"""Which GPUs the recorder beside a command keeps open."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from gpueff.base.errors import GpueffError
from gpueff.settings.load import Settings
from gpueff.slurm.job_environment import has_job_gpus, node_name
from gpueff.slurm_hooks.devices import selection
from gpueff.slurm_hooks.devices.identify import AmbiguousError, visible_gpus
from gpueff.slurm_hooks.devices.library import Nvml
from gpueff.slurm_hooks.devices.nvml import NvmlGpu


class Watched(NamedTuple):
    gpus: list[NvmlGpu]
    visible_uuids: set[str | None]  # Those that the command is expected to use.
    other_uuids: list[str]  # Of the cards that were closed again.
    are_jobs: bool = False  # All of `gpus` are known to be the job's.


def check_vendor(settings: Settings, environ: Mapping[str, str]) -> None:
    """Raises where a job's GPUs are not NVIDIA's, before a missing driver gets the blame."""
    if has_job_gpus(environ):
        cluster = environ.get("SLURM_CLUSTER_NAME", "")
        selection.measurable([], selection.node_gres(settings, cluster, node_name(environ)))


def watched_gpus(nvml: Nvml, settings: Settings, environ: Mapping[str, str]) -> Watched:
    """The GPUs to record: all, since CUDA's numbers need not be NVML's; in a job, its own.

    An open card cannot be reset, which another job's Epilog may need to do.
    """
    present = nvml.gpus()
    visible = visible_gpus(present, environ)
    uuids = {gpu.device.uuid for gpu in visible}
    if has_job_gpus(environ) and environ.get("CUDA_VISIBLE_DEVICES") != "":
        with contextlib.suppress(AmbiguousError):
            chosen = selection.select_in_step(nvml, settings, environ, node_name(environ))
            if not chosen.gpus:
                raise GpueffError("the GPU was lost")
            own = [gpu.device.uuid for gpu in chosen.gpus]
            if not uuids or not uuids.issubset(own):  # CUDA's numbers tell only how many, then.
                uuids = set(own[: len(uuids) or None])
            others = [gpu.uuid for gpu in chosen.others]
            return Watched(nvml.keep_only(chosen.gpus), uuids, others, are_jobs=True)
    if not visible:
        none_named = "CUDA_VISIBLE_DEVICES names none of this machine's GPUs"
        raise GpueffError(none_named if present else "the driver shows no GPU")
    return Watched(present, uuids, [])
