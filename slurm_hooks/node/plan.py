"""All that a recorder takes from gpueff's and Slurm's configuration."""

from dataclasses import dataclass

from slurm_hooks.collect.names import live_path
from slurm_hooks.config.recording import Recorder, Slurm
from slurm_hooks.node import selection
from slurm_hooks.records.node import NodeRecord
from slurm_hooks.slurm.gres import NodeGres


@dataclass
class Launch:
    """What the Prolog notes beside the record's own fields."""

    monotonic_start_s: float
    sluid: str
    visible_devices: str
    job_gpus: str


@dataclass
class Plan:
    config: str
    recorder: Recorder
    slurm: Slurm
    wanted: list[str]  # UUIDs or positions; none for the whole node.
    gres: NodeGres
    order: list[str]
    route: list[str]  # The way to the shared directory, as the courier is told it.

    def errand(self, record: NodeRecord) -> list[str]:
        """What `courier.deliver` takes after the shipper's arguments."""
        return [*self.route, str(record.job_id_raw), str(record.uid), live_path(record)]


def make_plan(config: str, record: NodeRecord, launch: Launch) -> Plan | None:
    """None for a job that is not to be recorded."""
    from slurm_hooks.config.settings import load_settings

    settings = load_settings(config)
    recorder, service = settings.recorder, settings.service
    wanted = selection.requested_gpus(launch.visible_devices, launch.job_gpus)
    if not recorder.records_job(record.partition, has_gpus=bool(wanted)):
        return None
    gres = selection.site_gres(settings, record.cluster, record.node)
    route = settings.modified_ns, service.account, settings.paths.shared_dir, service.group_reads
    return Plan(
        config=settings.file or "",
        recorder=recorder,
        slurm=settings.slurm,
        wanted=selection.with_other_types(wanted, settings, gres, record.job_id_raw, record.node),
        gres=gres,
        order=selection.configured_order(settings, record.node),
        route=[str(word) for word in route],
    )
