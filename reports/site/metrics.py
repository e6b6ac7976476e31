"""The file for node_exporter's textfile collector. Its names are public."""

import importlib.util
import os
from dataclasses import dataclass

from gpueff.base.errors import GpueffError
from gpueff.base.files import write_atomically
from gpueff.reports.site.data import TABLES, Row, significant
from gpueff.reports.site.gather import partitions_by_account, site_sums
from gpueff.settings.cost import Metrics
from gpueff.settings.load import Settings
from gpueff.store.database import Database
from gpueff.store.runs import clusters
from gpueff.store.totals import copy_period

# For each of the report's tables: the column that becomes a label, and the label's name.
_LABELS = {"groups": ("name", "partition"), "findings": ("code", "code"), "nodes": ("node", "node")}
# Name: the table and column that it shows, and the factor to Prometheus's base unit.
METRICS = {
    "runs": ("groups", "runs", 1),
    "allocated_gpu_seconds": ("groups", "allocated_gpu_hours", 3600),
    "used_gpu_seconds": ("groups", "used_gpu_hours", 3600),
    "wasted_gpu_seconds": ("groups", "wasted_gpu_hours", 3600),
    "freeable_gpu_seconds": ("groups", "freeable_gpu_hours", 3600),
    "unmeasured_gpu_seconds": ("groups", "unmeasured_gpu_hours", 3600),
    "energy_joules": ("groups", "energy_wh", 3600),
    "co2_grams": ("groups", "co2_kg", 1000),
    "cost": ("groups", "cost", 1),
    "wasted_cost": ("groups", "wasted_cost", 1),
    "finding_runs": ("findings", "runs", 1),
    "finding_wasted_gpu_seconds": ("findings", "wasted_gpu_hours", 3600),
    "finding_freeable_gpu_seconds": ("findings", "freeable_gpu_hours", 3600),
    "node_runs_without_record": ("nodes", "runs_without_record", 1),
    "node_runs_with_lost_gpu": ("nodes", "runs_with_lost_gpu", 1),
    "node_runs_with_faulty_gpu": ("nodes", "runs_with_faulty_gpu", 1),
    "node_throttled_gpu_seconds": ("nodes", "throttled_gpu_hours", 3600),
}


@dataclass
class _Samples:
    cluster: str
    unjudged_runs: int
    tables: dict[str, list[Row]]


def write_metrics_if_due(db: Database, settings: Settings, now: float) -> None:
    metrics = settings.metrics
    if not metrics.file:
        return
    path = os.path.join(settings.state_dir, metrics.file)
    if os.path.exists(path) and abs(now - os.path.getmtime(path)) < metrics.interval_s:
        return
    if importlib.util.find_spec("prometheus_client") is None:
        raise GpueffError("[metrics] file needs prometheus-client in gpueff's Python")
    start, end = max(0, int(now - metrics.window_s)), int(now) + 1
    samples = [_samples(db, settings, start, end, cluster) for cluster in clusters(db)]
    try:
        write_atomically(path, _rendered(samples, metrics, now))
    except OSError as error:
        raise GpueffError(f"cannot write the metrics file {path}: {error.strerror}") from None


def _samples(db: Database, settings: Settings, start: int, end: int, cluster: str) -> _Samples:
    by_account = settings.metrics.by_account
    period = copy_period(db, start, end, "account" if by_account else "partition", cluster)
    report = site_sums(db, settings, period)
    tables = {table: TABLES[table](report) for table in _LABELS}
    if by_account and period.week_edges:
        tables["groups"] = [
            {"name": partition, "account": account, **report.figures(totals)}
            for (partition, account), totals in partitions_by_account(db, settings.cost).items()
        ]
    return _Samples(cluster, report.unjudged_runs, tables)


def _rendered(samples: list[_Samples], metrics: Metrics, now: float) -> bytes:
    """The file's content. What is unknown has no sample."""
    import prometheus_client

    registry = prometheus_client.CollectorRegistry()

    def gauge(name: str, text: str, *labels: str) -> prometheus_client.Gauge:
        return prometheus_client.Gauge(f"gpueff_{name}", text, labels, registry=registry)

    gauge("written_timestamp_seconds", "When the collector wrote this file.").set(now)
    gauge("window_seconds", "How far back the gpueff_recent metrics look.").set(metrics.window_s)
    unjudged = gauge("recent_unjudged_runs", "Runs whose waste is not yet counted.", "cluster")
    for found in samples:
        unjudged.labels(found.cluster).set(found.unjudged_runs)
    for name, (table, column, factor) in METRICS.items():
        key, label = _LABELS[table]
        more = ["account"] if metrics.by_account and table == "groups" else []
        text = f"{name.replace('_', ' ').capitalize()}, over the runs that ended in the window."
        each = gauge(f"recent_{name}", text, "cluster", label, *more)
        for found in samples:
            for row in found.tables[table]:
                if isinstance(value := row[column], int | float):
                    labels = (row[part] or "" for part in (key, *more))
                    each.labels(found.cluster, *labels).set(significant(value * factor))
    return prometheus_client.generate_latest(registry)
