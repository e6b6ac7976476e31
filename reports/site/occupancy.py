"""How full each GPU type was in a period, and how long jobs waited for it."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator

from gpueff.inventory.catalog import recognise_device
from gpueff.inventory.held import held_hardware
from gpueff.inventory.hours import MIXED, gpu_hours
from gpueff.inventory.installed import installed_counts, installed_spans, type_name
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import known_inventory
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.reports.site.capacity_model import Occupancy
from gpueff.reports.site.type_tally import TypeTally
from gpueff.settings.load import Settings
from gpueff.spool.shared import SharedDirectory
from gpueff.store import occupancy as store
from gpueff.store.database import Database
from gpueff.store.runs import run_columns
from gpueff.store.totals import Period

_UNKNOWN_TYPE = "(unknown)"


def site_occupancy(db: Database, settings: Settings, period: Period) -> list[Occupancy]:
    """A row for each cluster's GPU types. A narrowed report has those that its runs held."""
    rows = []
    for cluster in period.clusters:
        start, end = store.known_span(db, cluster, period.start, min(period.end, int(time.time())))
        if start < end:
            inventory = known_inventory(settings, cluster, db) or Inventory(cluster)
            rows += _Cluster(settings, cluster, inventory, start, end).occupancy(db, period)
    return rows


class _Cluster:
    def __init__(
        self, settings: Settings, name: str, inventory: Inventory, start: int, end: int
    ) -> None:
        self._settings, self._name, self._inventory = settings, name, inventory
        self._start, self._end = start, end
        self._tallies: dict[str, TypeTally] = defaultdict(
            lambda: TypeTally(start, end, settings.advice)
        )
        self._counts = installed_counts(inventory)
        self._listed = set(self._counts).union(*(each.counts for each in inventory.earlier_counts))
        self._found: dict[tuple[str | None, str | None], TypeTally] = {}
        self._labels: dict[str, set[str]] = defaultdict(set)  # Of each type's runs.

    def occupancy(self, db: Database, period: Period) -> list[Occupancy]:
        self._add_stored(db, period)
        for run in store.uncounted_later_runs(db, period, self._name):
            self._add_later(run)
        names = set(self._tallies)
        if period.scope.is_whole_site:  # A node's record does not name its job's account.
            for record in self._running(db):
                self._add_running(record)
            names = {*self._tallies, *filter(self._was_installed, self._listed)}
        rows = [self._row(name) for name in sorted(names)]
        # A run of a type that the inventory lacks may have held any.
        if names - self._listed:
            for row in rows:
                row.is_complete = False
        return sorted(rows, key=lambda row: -(row.allocated_pct or 0))

    def _was_installed(self, name: str) -> bool:
        spans = installed_spans(self._inventory, name, self._start, self._end)
        return any(count != 0 for *_, count in spans)

    def _row(self, name: str) -> Occupancy:
        spans = installed_spans(self._inventory, name, self._start, self._end)
        labels = self._labels[name]
        row = self._tallies[name].occupancy(min(labels) if len(labels) == 1 else name, spans)
        row.cluster = self._name
        row.installed_now = self._counts.get(name, 0 if name in self._listed else None)
        recorded = {
            self._settings.recorder.records_job(offer.partition, True)
            for each in self._inventory.types
            for offer in each.offers
            if type_name(each) == name
        }
        if False in recorded:
            row.is_complete = False
            if not row.allocated_pct:
                row.allocated_pct = row.used_pct = row.unmeasured_pct = None
        return row

    def _tally(self, label: str | None, gres: str | None) -> TypeTally:
        if (label, gres) not in self._found:
            self._found[label, gres] = self._tallies[name := self._type_name(label, gres)]
            self._labels[name].update(filter(None, [label]))
        return self._found[label, gres]

    def _type_name(self, label: str | None, gres: str | None) -> str:
        """The inventory's name for a run's type. They differ until it has seen such a GPU."""
        if label in self._listed or label == MIXED:
            return label or _UNKNOWN_TYPE
        # A running job's record has no GRES type. It belongs with the stored runs of its label.
        alike = [name for name, labels in self._labels.items() if label in labels]
        if not gres and len(alike) == 1:
            return alike[0]
        types = [each for each in self._inventory.types if not gres or each.is_one_of([gres])]
        if len(types) == 1 and (not label or types[0].hardware.mem_source != "recorder"):
            model = types[0].hardware.model
            if not label or not model or model in label:
                return type_name(types[0])
        return label or gres or _UNKNOWN_TYPE

    def _add_stored(self, db: Database, period: Period) -> None:
        for row in store.holdings(db, period, self._name):
            raw_id, label, gres, start, end, array, wait_s, hours, used, idle = row
            if label == MIXED and self._add_mixed(db, raw_id, start, end):
                continue  # Its wait may have been for any of its types.
            tally = self._tally(label, gres)
            gpus = tally.add_run(start, end, hours, used, idle)
            if wait_s is not None:
                tally.add_wait(start, wait_s, gpus, array)

    def _add_mixed(self, db: Database, raw_id: int, start: int, end: int) -> bool:
        """Adds each GPU of a run on several types to its own, if they were recorded."""
        devices = store.held_devices(db, self._name, raw_id, start)
        for name, mem_total_mib, util_pct, covered_s in devices:
            label = recognise_device(name, mem_total_mib).label
            self._add_gpu(label, start, end, util_pct, covered_s)
        return bool(devices)

    def _add_gpu(
        self, label: str, start: float, end: float, util_pct: float | None, covered_s: float
    ) -> None:
        measured = 0.0 if util_pct is None else min(covered_s, end - start) / 3600
        used = measured * min(1.0, (util_pct or 0) / 100)
        self._tally(label, None).add_run(start, end, (end - start) / 3600, used, measured - used)

    def _add_later(self, run: Run) -> None:
        job, hours, columns = run.job, gpu_hours(run, self._inventory), run_columns(run)
        tally = self._tally(hours.label, next(iter(job.gpu_types), None))
        parts = (hours.allocated, hours.used, hours.idle)
        allocated, used, idle = (each and each / hours.card_share for each in parts)
        gpus = tally.add_run(job.start or 0, job.end or 0, allocated, used, idle)
        if job.start and isinstance(wait_s := columns["wait_s"], int):
            tally.add_wait(job.start, wait_s, gpus, job.base_id if job.is_array_task else None)

    def _running(self, db: Database) -> Iterator[NodeRecord]:
        """The nodes' latest records of runs that are not stored yet."""
        with contextlib.suppress(OSError):  # An import has no shared directory.
            for record in SharedDirectory(self._settings).live_records():
                in_period = record.start < self._end and record.end > self._start
                middle = record.start + record.elapsed_s / 2
                if (
                    in_period
                    and record.cluster == self._name
                    and not store.is_stored_since(db, self._name, record.job_id_raw, middle)
                ):
                    yield record

    def _add_running(self, record: NodeRecord) -> None:
        job = Job(record.cluster, str(record.job_id_raw), record.job_id_raw)
        for gpu in Run(job, [record]).gpus:
            label, usage = held_hardware(gpu, None).label, gpu.usage
            if gpu.shared:  # Only Slurm knows how much of the card the job has.
                self._tally(label, None).add_run(record.start, record.end, None, None, None)
            else:
                until = record.end - record.suspended_s
                self._add_gpu(label, record.start, until, usage.util_pct, usage.covered_s)
