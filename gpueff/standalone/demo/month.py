"""A made-up month on a made-up cluster, taken through the real meter, store and advice."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpueff.collector.verdicts import judged_period
from gpueff.inventory.catalog import recognise_device
from gpueff.inventory.model import GpuType, Inventory, Offer
from gpueff.model.job import Job
from gpueff.model.limits import Partition
from gpueff.model.record import Device, GpuRecord, NodeRecord
from gpueff.model.run import Run
from gpueff.reports.site.gather import site_report
from gpueff.reports.site.model import SiteReport
from gpueff.slurm_hooks.recorder.meter import Meter
from gpueff.standalone.demo import cluster
from gpueff.standalone.demo.flow import demo_site

MONTH_S = 30 * 86400
COST = {"gpu_types": {"l4": 0.4, "a100": 1.5, "h100": 2.8}, "co2_g_per_kwh": 250}
_DEVICES = {
    "l4": Device(None, "NVIDIA L4", 23034, 72.0, "8.9"),
    "a100": cluster.a100(0),
    "h100": Device(None, "NVIDIA H100 80GB HBM3", 81559, 700.0, "9.0"),
}
_NODES, _NODE_GPUS = {"l4": 2, "a100": 4, "h100": 3}, 4
_DISPATCH_S = 20
_SILENT_NODE, _HOT_NODE = "a100-02", "h100-03"


@dataclass
class Habit:
    """The jobs that one user keeps submitting."""

    user: str
    account: str
    name: str
    gres: str
    jobs: int  # In a month.
    hours: float
    util_pct: int
    mem_mib: int
    gpus: int = 1
    idle_gpus: int = 0
    working_share: float = 1.0  # Of the run; the rest is an idle tail.
    cpu_share: float = 0.3
    tasks: int = 1
    spread: float = 0.7  # Of the run time, either way.
    later: "Habit | None" = None  # Takes its place in the last third of the month.


_AFTER_ADVICE = Habit("oscar", "biology", "segment", "l4", 0, 7.5, 30, 12_000, spread=0.05)
HABITS = (
    Habit("alice", "vision", "train", "a100", 210, 22, 9, 4100),
    Habit("alice", "vision", "finetune", "h100", 20, 10, 85, 61_000),
    Habit("bob", "vision", "bash", "a100", 60, 9, 70, 21_000, working_share=0.15),
    Habit("carol", "language", "pretrain", "h100", 50, 30, 93, 74_000, gpus=4),
    Habit("dave", "language", "ddp", "h100", 12, 12, 88, 40_000, gpus=4, idle_gpus=3),
    Habit("erin", "chemistry", "md", "a100", 90, 22, 81, 9000, gpus=2),
    Habit("frank", "chemistry", "dock", "a100", 3, 2.5, 7, 2500, tasks=30),
    Habit("grace", "biology", "fold", "a100", 70, 11, 22, 55_000),
    Habit("heidi", "biology", "align", "a100", 25, 12, 0, 0),
    Habit("ivan", "physics", "loader", "l4", 80, 9, 24, 7000, cpu_share=0.98),
    Habit("judy", "physics", "lattice", "l4", 110, 16, 90, 15_000),
    Habit("mike", "physics", "test", "l4", 150, 0.07, 30, 900),
    Habit("nina", "language", "eval", "h100", 60, 7, 14, 14_000),
    replace(_AFTER_ADVICE, gres="a100", jobs=40, hours=6, util_pct=11, later=_AFTER_ADVICE),
)


def month_report(end: int) -> SiteReport:
    with demo_site(month(end), month_inventory(), {"cost": COST}) as demo:
        period = judged_period(demo.db, demo.settings, end - MONTH_S, end)
        return replace(site_report(demo.db, demo.settings, period), simulated=True)


def month_inventory() -> Inventory:
    types = [
        GpuType(
            gres,
            recognise_device(device.name, device.mem_total_mib),
            ",".join(_nodes(gres)),
            arch="x86_64",
            count=_NODES[gres] * _NODE_GPUS,
            offers=[Offer(gres, [], [], _NODE_GPUS, node_cpus=64, node_ram_mib=512_000)],
        )
        for gres, device in _DEVICES.items()
    ]
    partitions = {gres: Partition() for gres in _DEVICES}
    return Inventory(cluster.CLUSTER, types=types, partitions=partitions)


def month(end: int) -> Iterator[Run]:
    """The runs that ended by then. Each GPU type serves its jobs in the order of submission."""
    chance, raw_ids = random.Random(1), itertools.count(50_000)
    due = [(end - chance.randrange(1, MONTH_S), h) for h in HABITS for _ in range(h.jobs)]
    free_from = {gres: [0] * nodes * _NODE_GPUS for gres, nodes in _NODES.items()}
    for submit, habit in sorted(due, key=lambda each: each[0]):
        if habit.later and submit > end - MONTH_S / 3:
            habit = habit.later
        ids = list(itertools.islice(raw_ids, habit.tasks))
        for task, raw_id in enumerate(ids):
            job_id = f"{ids[0]}_{task}" if habit.tasks > 1 else str(raw_id)
            hours = habit.hours * chance.uniform(1 - habit.spread, 1 + habit.spread)
            cards = free_from[habit.gres]
            cards.sort()
            start = max(submit + _DISPATCH_S, cards[habit.gpus - 1])
            run_end = min(start + round(3600 * hours), end - 1)  # None is left running.
            if start < run_end:
                cards[: habit.gpus] = [run_end] * habit.gpus
                yield _run(habit, job_id, raw_id, (submit, start, run_end), chance)


def _nodes(gres: str) -> list[str]:
    return [f"{gres}-{number:02}" for number in range(1, _NODES[gres] + 1)]


def _run(
    habit: Habit, job_id: str, raw_id: int, times: tuple[int, int, int], chance: random.Random
) -> Run:
    submit, start, end = times
    elapsed_s, cpus = end - start, 4 * habit.gpus
    node, uid = chance.choice(_nodes(habit.gres)), 2000 + ord(habit.user[0])
    job = Job(
        cluster.CLUSTER, job_id, raw_id, habit.user, uid, habit.name, "COMPLETED", habit.account
    )
    job.start, job.end, job.elapsed_s = start, end, elapsed_s
    job.submit = submit
    job.partition, job.nodes, job.batch = habit.gres, [node], habit.name != "bash"
    job.cpus, job.cpu_time_s, job.ram_mib = cpus, habit.cpu_share * cpus * elapsed_s, 32768.0
    job.gpu_count = job.gpus_requested = job.gpu_types[habit.gres] = habit.gpus
    if node == _SILENT_NODE and chance.random() < 0.3:
        return Run(job)
    record = NodeRecord(job.cluster, raw_id, node, uid, job.start, elapsed_s, ended_by="epilog")
    for index in range(habit.gpus):
        scale, works = chance.uniform(0.85, 1.05), index < habit.gpus - habit.idle_gpus
        record.gpus.append(_gpu(habit, elapsed_s, scale if works else 0))
    if node == _HOT_NODE and chance.random() < 0.3:
        record.gpus[0].throttled_s = elapsed_s / 4
    return Run(job, [record])


def _gpu(habit: Habit, elapsed_s: int, scale: float) -> GpuRecord:
    device = _DEVICES[habit.gres]
    meter, stop_s = Meter(device.power_limit_w), habit.working_share * elapsed_s
    for start_s, end_s, util_pct in ((0, stop_s, habit.util_pct * scale), (stop_s, elapsed_s, 0)):
        if end_s > start_s:
            power_w = (device.power_limit_w or 0) * (0.15 + 0.008 * util_pct)
            meter.add_utilization(start_s, end_s, [util_pct], power_w)
            meter.add_memory(start_s, end_s, round(habit.mem_mib * scale))
            meter.add_power(start_s, end_s, power_w)
    return GpuRecord(device, meter.usage(), method="ring", mem_method="v2", watched_s=elapsed_s)
