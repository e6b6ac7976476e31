"""What `gpueff run` does beyond its own node and command when it is in a Slurm job."""

import os
from collections.abc import Callable
from typing import TypeVar

from gpueff.base.errors import GpueffError, cause_of
from gpueff.base.patience import within
from gpueff.model.record import NodeRecord
from gpueff.settings.load import Settings
from gpueff.slurm.job_environment import has_job_gpus
from gpueff.spool.own import OwnDirectory
from gpueff.standalone.record.others import OtherNodes
from gpueff.standalone.record.place import Place, site_records
from gpueff.standalone.run.keeping import HOME_PATIENCE_S, Keeper
from gpueff.standalone.run.outcome import Gathered
from gpueff.standalone.run.tasks import START_SKEW_S, Meeting, Result, task_count

T = TypeVar("T")
_OTHER_NODES_START_S = 2.0
_READ_TASK_S = 0.05
_OVERLAP_S = 1.0  # One command's other nodes may stop a moment after the next command began.


class InJob:
    def __init__(self, place: Place, settings: Settings, warn: Callable[[str], None]) -> None:
        self._place = place
        self._settings = settings
        self._warn = warn
        self._meeting: Meeting | None = None
        self._other_nodes: OtherNodes | None = None
        self._has_warned = False
        self.keeper = None if site_records(settings, place) else Keeper(place)

    def start(self, outputs: object) -> None:
        """Joins the step's other tasks, or starts recorders on the job's other nodes."""
        environ = self._place.environ
        if task_count(environ) > 1:
            self._meeting = self._at_home(
                lambda: Meeting(environ, outputs), "each task reports by itself"
            )
        elif self.keeper:
            self._other_nodes = OtherNodes(self._settings, self.keeper.part)
            self._other_nodes.wait_started(_OTHER_NODES_START_S)

    def finish(self, own: Result, jobs_record: NodeRecord) -> Gathered | None:
        """Keeps the record, and returns all there is to report on; None if another task reports."""
        if (keeper := self.keeper) and has_job_gpus(self._place.environ):
            self._at_home(lambda: keeper.save(jobs_record), "this run is not kept")
        if meeting := self._meeting:
            return self._with_tasks(meeting, own)
        others = None
        if self._other_nodes and not self._place.has_one_node:
            self._other_nodes.stop()
            others = self._at_home(
                lambda: self._other_records(own.record), "the other nodes are left out"
            )
        return Gathered([own.record, *(others or ())], own.status, has_all_nodes=bool(others))

    def _with_tasks(self, meeting: Meeting, own: Result) -> Gathered | None:
        count = task_count(self._place.environ)
        patience_s = START_SKEW_S + count * _READ_TASK_S
        results = self._at_home(lambda: meeting.leave(own), "this task reports alone", patience_s)
        if results is None or meeting.is_apart:
            return Gathered([own.record], own.status)
        if not results:
            return None
        if len(results) < count:
            self._warn(
                f"the report is about {len(results)} of the {count} tasks; no more were seen"
            )
        records = [result.record for result in results]
        measured = {record.node for record in records if record.gpus}
        problems = {each.node: each.problem for each in records if each.node not in measured}
        for node, problem in problems.items() if measured else ():
            self._warn(f"{node} is not in the report: {problem}")
        status = next((result.status for result in results if result.status), 0)
        return Gathered(records, status, has_all_tasks=len(results) == count)

    def _other_records(self, own: NodeRecord) -> list[NodeRecord]:
        """The command's records of the job's other nodes: all of them, or none."""
        place, found = self._place, []
        for file in OwnDirectory().files_of(place.cluster, place.job_id_raw):
            if not (run := file.read()):
                continue
            (record,) = run.records
            if self.keeper and file.part == self.keeper.part:
                found += [record] if record.node != own.node and record.gpus else []
            # They hold all that the job did there, and so another command's work too.
            elif file.part and record.node == own.node and _ran_together(record, own):
                return []
        missing = set(place.job(own).nodes) - {own.node, *(record.node for record in found)}
        return [] if missing or place.is_heterogeneous or not own.gpus else found

    def _at_home(self, work: Callable[[], T], consequence: str, more_s: float = 0.0) -> T | None:
        """What some work in the state directory returns; None, and one line, if it fails."""
        try:
            return within(HOME_PATIENCE_S + more_s, work, f"{OwnDirectory().root} does not answer")
        except (OSError, GpueffError) as error:
            if not self._has_warned:
                self._warn(f"{cause_of(error)}; {consequence}")
            self._has_warned = True
            return None


def _ran_together(one: NodeRecord, other: NodeRecord) -> bool:
    return min(one.end, other.end) - max(one.start, other.start) > _OVERLAP_S


def in_job(settings: Settings, warn: Callable[[str], None]) -> InJob | None:
    """None outside a job."""
    place = Place.from_environment(os.environ)
    return InJob(place, settings, warn) if place else None
