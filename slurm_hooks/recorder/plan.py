"""All that a recorder takes from gpueff's and Slurm's configuration."""

from dataclasses import dataclass

from gpueff.model.record import NodeRecord
from gpueff.settings.recording import Recorder, Slurm
from gpueff.slurm.gres import NodeGres
from gpueff.slurm_hooks.devices import selection
from gpueff.spool.names import live_path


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
    from gpueff.settings.load import load_settings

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
