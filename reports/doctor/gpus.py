"""Checks NVML, which device each of Slurm's GPUs is, and the site's GPU types."""

import contextlib
from collections.abc import Iterator

from reports.doctor.diagnosis import Diagnosis, fault, ok, sentence, warning
from reports.doctor.host import Host
from reports.inventory.model import GpuType
from reports.inventory.published import current_inventory, published_inventory
from reports.views.layout import table
from reports.views.units import counted
from slurm_hooks.errors import GpueffError
from slurm_hooks.gpu.identify import AmbiguousError
from slurm_hooks.gpu.library import Nvml, NvmlError
from slurm_hooks.node.selection import configured_order, select
from slurm_hooks.slurm.site import read_cluster
from slurm_hooks.store.database import StoreError, open_database

_UUIDS_FROM = "25.11"  # From then on the Prolog gets an autodetected GPU's UUID.


def check_nvml(host: Host) -> Iterator[Diagnosis]:
    counts = {node: _gpu_count(host, node) for node in host.nodes}
    whole = _whole_nodes(host)
    nodes = [node for node in host.nodes if counts[node] or node in whole]
    if not nodes:
        return
    try:
        with Nvml() as nvml:
            yield ok(f"NVML shows {counted(len(nvml.gpus()), 'GPU')}, with driver {nvml.driver}.")
            if nvml.unreachable:
                cause = f"NVML cannot reach {counted(nvml.unreachable, 'more GPU')}."
                yield warning(cause, "Look at `nvidia-smi`, outside any job.")
            for node in nodes:
                yield _check_positions(host, nvml, node, counts[node])
    except NvmlError as error:
        cure = "No job is measured here until `nvidia-smi` works; mend or reload the driver."
        yield fault(sentence(error), cure)


def _gpu_count(host: Host, node: str) -> int:
    gres = host.gres(node)
    return sum(count for _, count in gres.counts) or len(gres.units)


def _whole_nodes(host: Host) -> set[str]:
    partitions = set(host.settings.recorder.whole_node_partitions)
    with contextlib.suppress(GpueffError):
        nodes = read_cluster(host.site.conf_path).nodes if partitions else []
        return {node.name for node in nodes if partitions & set(node.partitions)}
    return set()


def _check_positions(host: Host, nvml: Nvml, node: str, count: int) -> Diagnosis:
    """By the recorder's own way, as for a job that takes all of them."""
    gres, positions = host.gres(node), list(map(str, range(count)))
    try:
        chosen = select(nvml, positions, gres, configured_order(host.settings, node))
    except AmbiguousError as error:
        gets_uuids = gres.autodetect == "nvml" and (host.site.release or "") >= _UUIDS_FROM
        files = dict.fromkeys(
            f'"{gpu.uuid}"' if gpu.is_slice else f'"/dev/nvidia{gpu.minor}"'
            for gpu in sorted(nvml.gpus(), key=lambda gpu: gpu.minor or 0)
        )
        return (warning if gets_uuids else fault)(
            f"Jobs on {node} cannot be matched to GPUs: {error}.",
            "Mend gres.conf, or list the devices in [recorder], sorted as `slurmd -G` has them:",
            f'gpu_order = {{ "{node}" = [{", ".join(files)}] }}',
        )
    rows = [
        (str(position), f"/dev/nvidia{gpu.minor}", gpu.uuid, gpu.device.name or "")
        for position, gpu in enumerate(chosen.gpus)
    ]
    how = chosen.how.rpartition(", by ")[2]
    return ok(f"Slurm's GPUs on {node}, going by {how}:", *table(rows, "><<<"))


def check_gpu_types(host: Host) -> Iterator[Diagnosis]:
    if host.slurm_problem or host.is_mere_node:
        return
    try:
        with contextlib.ExitStack() as stack:
            db = None
            with contextlib.suppress(StoreError):  # It knows what recorders have seen.
                db = stack.enter_context(open_database(host.settings.paths.database))
            types = current_inventory(host.settings, None, db).types
    except GpueffError:  # Another check reports that Slurm does not answer.
        inventory = published_inventory(host.settings, None)
        if inventory is None:
            return
        types = inventory.types
    unknown = [each for each in types if each.hardware.size is None]
    yield from map(_unrecognised, unknown)
    if not types:
        cure = (
            "If GPU nodes have no GRES, list their partitions in [recorder] whole_node_partitions."
        )
        yield warning("Slurm lists no GPUs.", cure)
    elif not unknown:
        labels = dict.fromkeys(each.hardware.label for each in types)
        yield ok(f"Every GPU type is recognised: {', '.join(labels)}.")


def _unrecognised(gpu_type: GpuType) -> Diagnosis:
    hardware, node = gpu_type.hardware, min(gpu_type.node_names)
    name = gpu_type.gres or next((offer.partition for offer in gpu_type.offers), "PARTITION")
    subject = f"GPU type {gpu_type.gres}" if gpu_type.gres else "untyped GPU"
    if hardware.model and hardware.fp32_tflops and not hardware.mem_mib:
        state, keys = "has an unknown size", ["mem_mib = MIB"]
    else:
        state, keys = "is not recognised", ['model = "MODEL"', "mem_mib = MIB"]
    return warning(
        f"The {subject} on {node} {state}, so no job is advised to move to it.",
        "A job that is recorded there may settle that. Or say it in gpueff.toml:",
        f'[site.gpus."{name}"]',
        *keys,
    )
