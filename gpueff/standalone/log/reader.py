"""From logs' lines to a run, in one pass and in flat memory."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, groupby, islice
from operator import attrgetter

from gpueff.model.plain_run import NO_JOB_ID, plain_run
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.reports.job.phrases import some_of
from gpueff.standalone.log.formats import read_samples
from gpueff.standalone.log.labels import Labels
from gpueff.standalone.log.lines import Line
from gpueff.standalone.log.mixing import unmixed
from gpueff.standalone.log.order import Order
from gpueff.standalone.log.polls import with_gpus
from gpueff.standalone.log.samples import (
    MAX_GPUS,
    LogError,
    LogOptions,
    NoReadingsError,
    Notes,
    Sample,
)
from gpueff.standalone.log.stamps import Stamps, timed
from gpueff.standalone.log.track import Track

DMON_INTERVAL_S = 1.0
_FEW_STEPS_BACK = 3
_STRAY_STEPS, _STRAY_SHARE = 2, 0.05


class Reader:
    """Gathers logs into a run. Each file, label in a file and log joined to another is a node."""

    def __init__(self, options: LogOptions) -> None:
        self._options = options
        self._records: list[NodeRecord] = []
        self._ids_not_found = set(options.only)

    def read(self, lines: Iterator[Line], node: str = "") -> list[str]:
        """Adds a file, and gives what was assumed or left out. `node` names one file of several."""
        notes, logs = Notes(), 0
        failures: dict[str, NoReadingsError] = {}
        with closing(Labels(notes)) as labels:
            for label, own in chain([("", labels.unlabelled(lines))], labels.labelled()):
                own_notes = Notes()
                try:
                    self._read_log(own, f"{node} {label}".strip(), own_notes)
                except NoReadingsError as error:
                    failures[label] = error
                else:
                    logs += 1
                    notes.include(own_notes)
        if not logs:
            raise max(failures.values(), key=attrgetter("has_rows"))
        if unread := [label for label, error in failures.items() if label and error.has_rows]:
            more = f" and {len(unread) - 1:,} more" if unread[1:] else ""
            notes.assumptions.append(f"left out {unread[0]}{more}: {failures[unread[0]]}")
        return notes.sentences()

    def run(self, name: str) -> tuple[Run, list[str]]:
        """The run of all files, and what was assumed in joining them."""
        if self._ids_not_found:
            raise LogError(f"it has no GPU {min(self._ids_not_found)}")
        return _joined(name, self._records)

    def _read_log(self, lines: Iterator[Line], node: str, notes: Notes) -> None:
        options, stamps = self._options, Stamps(self._options.date_order)
        samples, is_dmon = read_samples(lines, options, notes)
        head = list(islice(samples, MAX_GPUS + 1))  # The first table may have lost its time.
        if not head:
            line = notes.first_skipped_line
            why = f"line {line} does not match its header" if line else "it has no readings"
            raise NoReadingsError(why)
        samples = chain(head, samples)
        interval_s = options.interval_s or _assumed_interval_s(head, is_dmon, notes)
        if not interval_s:
            samples = Order(notes).sorted_out(timed(samples, stamps, notes))
        parts = []
        for _, part in groupby(samples, attrgetter("part")):
            named = with_gpus(part, options.gpu_count, notes)
            chosen = unmixed(self._chosen(named), options.gpu_count, is_dmon, notes)
            tracks, origin_s = _tracks(chosen, interval_s, notes)
            if tracks:
                parts.append(_records(tracks, stamps.epoch_s(origin_s) or 0.0, notes))
        if stamps.ambiguous:
            notes.assumptions.append(
                "the log's date reads in two ways; --date-order dmy or mdy says"
            )
        if len(parts) > 1:
            notes.assumptions.append(
                f"it holds {len(parts)} logs of the same time, each read as a node of its own"
            )
        for number, records in enumerate(parts, 1):
            name = f"{node} log {number}".strip() if len(parts) > 1 else node
            self._records += [replace(record, node=record.node or name) for record in records]

    def _chosen(self, samples: Iterator[Sample]) -> Iterator[Sample]:
        only = self._options.only
        for sample in samples:
            if not only:
                yield sample
            elif names := {sample.index, sample.uuid, sample.bus_id}.intersection(only):
                self._ids_not_found -= names
                yield sample


def _assumed_interval_s(head: list[Sample], is_dmon: bool, notes: Notes) -> float | None:
    if any(sample.stamp is not None for sample in head):
        return None
    if not is_dmon:
        raise LogError("it has no times: give the time between polls with --interval SECONDS")
    notes.assumptions.append(
        "the log has no times; polls were taken to be 1 s apart (--interval says otherwise)"
    )
    return DMON_INTERVAL_S


def _tracks(
    samples: Iterator[Sample], interval_s: float | None, notes: Notes
) -> tuple[list[Track], float]:
    tracks: dict[tuple[str | None, str | None], Track] = {}
    polls: dict[Track, int] = {}
    origin_s = 0.0
    for sample in samples:
        if (track := tracks.get(key := (sample.host, sample.gpu))) is None:
            if len(tracks) == MAX_GPUS:
                raise LogError(f"line {sample.line}: more than {MAX_GPUS} GPUs in one log")
            origin_s = origin_s if tracks else sample.at_s
            track = tracks[key] = Track(sample, origin_s)
        if interval_s:
            polls[track] = polls.get(track, -1) + 1
            sample.at_s = polls[track] * interval_s
        track.pacer.add(sample)
    return _without_strays(list(tracks.values()), notes), origin_s


def _without_strays(tracks: list[Track], notes: Notes) -> list[Track]:
    """The tracks, less those of GPUs that only a torn row names."""
    most = max((track.pacer.steps for track in tracks), default=0)
    kept = []
    for track in tracks:
        if track.pacer.steps > _STRAY_STEPS or track.pacer.steps + 1 > _STRAY_SHARE * most:
            kept.append(track)
        else:
            notes.skip(track.first_line)
    return kept


def _check_order(tracks: list[Track], notes: Notes) -> None:
    pacers = [track.pacer for track in tracks]
    if not any(pacer.steps for pacer in pacers):
        raise NoReadingsError(
            "all its readings bear one time; it needs two polls, or --interval SECONDS"
        )
    worst = max(pacers, key=lambda pacer: pacer.steps_back)
    if not worst.steps_back:
        return
    where = f"time goes backwards at line {worst.first_line_back}"
    if worst.steps_back > min(max(_FEW_STEPS_BACK, worst.steps / 10), worst.steps / 2):
        raise LogError(f"{where}, and again and again: sort the rows by time, oldest first")
    notes.assumptions.append(f"{where}; what follows was taken to come straight after")


def _records(tracks: list[Track], start: float, notes: Notes) -> list[NodeRecord]:
    _check_order(tracks, notes)
    records: dict[str, NodeRecord] = {}
    for track in tracks:
        record = records.setdefault(track.host, NodeRecord("", NO_JOB_ID, track.host, 0, start))
        record.gpus.append(track.record())
        record.elapsed_s = round(max(record.elapsed_s, track.pacer.until_s), 3)
        record.ended_by, record.identified_by = "log", "as the log lists them"
    for record in records.values():
        record.gpus.sort(key=lambda gpu: gpu.device.index or 0)
    if not any(track.pacer.covers_time for track in tracks):
        notes.assumptions.append(
            "its polls are too few or too far apart to tell what the GPU did between them; "
            "`gpueff log --help` shows how to make a log"
        )
    return list(records.values())


def _joined(name: str, records: list[NodeRecord]) -> tuple[Run, list[str]]:
    """The run, and what was assumed. A record without a date starts with the first that has one."""
    notes = []
    # A job's script often runs nvidia-smi once or twice beside its nodes' loggers.
    if (timed := list(filter(_covers_time, records))) and len(timed) < len(records):
        names = [record.node or "the unlabelled lines" for record in records if record not in timed]
        notes.append(f"left out {some_of(names)}: too few polls")
        records = timed
    start = min((record.start for record in records if record.start), default=0.0)
    records = [replace(record, start=record.start or start) for record in records]
    notes += _drop_repeats(records)
    records = [record for record in records if record.gpus]
    if sum(len(record.gpus) for record in records) > MAX_GPUS:
        raise LogError(f"more than {MAX_GPUS} GPUs in one log")
    return plain_run(name, records, Source.LOG), notes


def _covers_time(record: NodeRecord) -> bool:
    return any(gpu.usage.covered_s or gpu.usage.mem_covered_s for gpu in record.gpus)


def _drop_repeats(records: list[NodeRecord]) -> list[str]:
    """Leaves each UUID in the longest record that has it, and returns a note if any was twice."""
    holders: dict[str, NodeRecord] = {}
    notes = []
    for record in sorted(records, key=lambda record: -record.elapsed_s):
        for gpu in list(record.gpus):
            uuid = gpu.device.uuid
            if not uuid or (holder := holders.setdefault(uuid, record)) is record:
                continue
            shared_s = min(holder.end, record.end) - max(holder.start, record.start)
            if shared_s < record.elapsed_s / 2:
                raise LogError(
                    f"{holder.node} and {record.node} hold {uuid} at different times; "
                    "join them with `cat`, oldest first"
                )
            record.gpus.remove(gpu)
            notes = ["some GPUs were logged more than once, and each was counted once"]
    return notes
