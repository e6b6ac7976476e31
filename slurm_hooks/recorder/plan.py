"""All that a recorder takes from gpueff's and Slurm's configuration."""

from dataclasses import dataclass

from gpueff.model.record import NodeRecord
from gpueff.settings.recording import Recorder, Slurm
from gpueff.slurm.gres import NodeGres
from gpueff.slurm_hooks.devices import selection
from gpueff.spool.local import NodeDirectory


@dataclass
class Launch:
    """What the Prolog notes beside the record's own fields."""

    monotonic_start_s: float
    sluid: str
    visible_devices: str
    job_gpus: str
    several_nodes: bool = False


@dataclass
class Plan:
    config: str
    recorder: Recorder
    slurm: Slurm
    wanted: list[str]  # UUIDs or positions; none for the whole node.
    gres: NodeGres
    order: list[str]


def make_plan(config: str, node: NodeDirectory, record: NodeRecord, launch: Launch) -> Plan | None:
    """The plan for a job; None if it is not to be recorded. It also sends for the job's history."""
    # Only the planning child loads these.
    from gpueff.settings.load import load_settings
    from gpueff.slurm_hooks.recorder.history_fetch import start_fetch

    settings = load_settings(config)
    recorder = settings.recorder
    wanted = selection.requested_gpus(launch.visible_devices, launch.job_gpus)
    if not recorder.records_job(record.partition, has_gpus=bool(wanted)):
        return None
    if settings.summary.enabled and not launch.several_nodes:  # Else the summary has no advice.
        start_fetch(settings, node, record, launch.sluid)
    gres = selection.node_gres(settings, record.cluster, record.node)
    return Plan(
        config=settings.file or "",
        recorder=recorder,
        slurm=settings.slurm,
        wanted=selection.with_other_types(wanted, settings, gres, record.job_id_raw, record.node),
        gres=gres,
        order=selection.configured_order(settings, record.node),
    )
