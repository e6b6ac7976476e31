"""From a log's lines to a run, in one pass and in flat memory."""

from collections.abc import Iterator
from itertools import chain

from reports.logs.formats import read_samples
from reports.logs.lines import Line
from reports.logs.polls import with_gpus
from reports.logs.samples import MAX_GPUS, LogError, LogOptions, Notes, Sample
from reports.logs.stamps import Stamps
from reports.logs.track import Track
from reports.plain_run import NO_JOB_ID, plain_run
from slurm_hooks.records.node import NodeRecord
from slurm_hooks.records.run import Run

DMON_INTERVAL_S = 1.0
_FEW_STEPS_BACK = 3


def read_log(name: str, lines: Iterator[Line], options: LogOptions) -> tuple[Run, list[str]]:
    """The run, and what the user should know about how it was read."""
    notes, stamps = Notes(), Stamps(options.date_order)
    samples, is_dmon = read_samples(lines, options, notes)
    first = next(samples, None)
    if first is None:
        line = notes.first_skipped_line
        raise LogError(f"line {line} does not match its header" if line else "it has no readings")
    samples = chain([first], samples)
    interval_s = options.interval_s or _assumed_interval_s(first, is_dmon, notes)
    if not interval_s:
        samples = _timed(samples, stamps, notes)
    samples = _chosen(with_gpus(samples, options.gpu_count, notes), options.only)
    tracks, origin_s = _tracks(samples, interval_s)
    _check_order(tracks, notes)
    if stamps.ambiguous:
        notes.assumptions.append("the log's date reads in two ways; --date-order dmy or mdy says")
    records = _records(tracks, stamps.epoch_s(origin_s) or 0.0)
    if not any(track.pacer.covers_time for track in tracks):
        notes.assumptions.append(
            "its polls are too few or too far apart to tell what the GPU did between them; "
            "`gpueff log --help` shows how to make a log"
        )
    return plain_run(name, records), notes.sentences()


def _assumed_interval_s(first: Sample, is_dmon: bool, notes: Notes) -> float | None:
    if first.stamp is not None:
        return None
    if not is_dmon:
        raise LogError("it has no times: give the time between polls with --interval SECONDS")
    notes.assumptions.append(
        "the log has no times; polls were taken to be 1 s apart (--interval says otherwise)"
    )
    return DMON_INTERVAL_S


def _timed(samples: Iterator[Sample], stamps: Stamps, notes: Notes) -> Iterator[Sample]:
    stamp, at_s, found, unread = None, None, False, None
    for sample in samples:
        if sample.stamp != stamp:
            stamp = sample.stamp
            try:
                at_s = stamps.seconds(stamp or "")
            except LogError as error:
                raise LogError(f"line {sample.line}: {error}") from None
        if at_s is None:
            unread = unread or sample
            notes.skip(sample.line)
        else:
            sample.at_s, found = at_s, True
            yield sample
    if unread and not found:
        raise LogError(
            f"line {unread.line}: '{(unread.stamp or '').strip()[:60]}' is not a time of day; "
            "give the time between polls with --interval SECONDS"
        )


def _chosen(samples: Iterator[Sample], only: list[str]) -> Iterator[Sample]:
    missing = set(only)
    for sample in samples:
        if not only:
            yield sample
        elif names := {sample.index, sample.uuid, sample.bus_id}.intersection(only):
            missing -= names
            yield sample
    if missing:
        raise LogError(f"it has no GPU {min(missing)}")


def _tracks(samples: Iterator[Sample], interval_s: float | None) -> tuple[list[Track], float]:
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
    return list(tracks.values()), origin_s


def _check_order(tracks: list[Track], notes: Notes) -> None:
    pacers = [track.pacer for track in tracks]
    if not any(pacer.steps for pacer in pacers):
        raise LogError("all its readings bear one time; it needs two polls, or --interval SECONDS")
    worst = max(pacers, key=lambda pacer: pacer.steps_back)
    if not worst.steps_back:
        return
    where = f"time goes backwards at line {worst.first_line_back}"
    if worst.steps_back > min(max(_FEW_STEPS_BACK, worst.steps / 10), worst.steps / 2):
        raise LogError(f"{where}, and again and again: sort the rows by time, oldest first")
    notes.assumptions.append(f"{where}; what follows was taken to come straight after")


def _records(tracks: list[Track], start: float) -> list[NodeRecord]:
    records: dict[str, NodeRecord] = {}
    for track in tracks:
        record = records.setdefault(track.host, NodeRecord("", NO_JOB_ID, track.host, 0, start))
        record.gpus.append(track.record())
        record.elapsed_s = round(max(record.elapsed_s, track.pacer.until_s), 3)
        record.ended_by, record.identified_by = "log", "as the log lists them"
    for record in records.values():
        record.gpus.sort(key=lambda gpu: gpu.device.index or 0)
    return list(records.values())
