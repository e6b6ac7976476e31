"""Makes one run of the records of several logs."""

from dataclasses import replace

from gpueff.model.plain_run import plain_run
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.reports.job.phrases import some_of
from gpueff.standalone.log.samples import MAX_GPUS, LogError


def joined(name: str, records: list[NodeRecord]) -> tuple[Run, list[str]]:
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
