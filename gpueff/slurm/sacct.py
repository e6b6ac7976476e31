"""Turns sacct's output into jobs."""

import heapq
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpueff.model.job import Job
from gpueff.model.step import BATCH, MAX_STEPS, Step
from gpueff.slurm.command import SlurmError
from gpueff.slurm.gres_text import SHARES, tres_counts
from gpueff.slurm.peaks import PeakTally
from gpueff.slurm.values import duration_s, expand_hosts, size_mib, tres, whole_number

FIELDS = (
    *("JobID", "JobIDRaw", "Cluster", "User", "UID", "JobName", "State", "Account", "Partition"),
    *("QOS", "WCKey", "Reservation", "Constraints", "Submit", "Eligible", "Start", "End"),
    *("ElapsedRaw", "Suspended", "TimelimitRaw", "NodeList", "AllocTRES", "ReqTRES", "TotalCPU"),
    *("TRESUsageInTot", "TRESUsageInMax", "SubmitLine", "WorkDir", "AdminComment"),
)
# Enough to tell runs apart. sacct needs a further exchange with slurmdbd for QOS, and one for TRES.
BRIEF_FIELDS = (
    *("JobID", "JobIDRaw", "Cluster", "UID", "State"),
    *("Submit", "Start", "End", "NodeList"),
)
WATCH_STEP = "gpueff-watch"  # Our own step is no part of the job's figures.
_MAX_TEXT = 256
_BLANK = dict.fromkeys(FIELDS, "")

Fields = dict[str, str]


@dataclass
class Row:
    job: Job
    comment: str = ""
    steps_running: bool = False  # A cancelled job's steps report their usage after it has ended.


def new_delimiter() -> str:
    """A delimiter that no job name can foresee, since sacct escapes nothing."""
    return f"<{os.urandom(6).hex()}>"


class _Steps:
    """What a job's steps add up to, in the same memory however many they are."""

    def __init__(self) -> None:
        self.count: int | None = None  # Of srun's; None where sacct lists no step of any kind.
        self.longest: list[tuple[int, int, Fields]] = []  # A heap, by seconds and then place.
        self.states: set[str] = set()
        self.has_batch = False
        self.first_start: int | None = None
        self.ram_mib = 0.0
        self.cpu_s: float | None = 0.0
        self.gpus = PeakTally()

    def add(self, fields: Fields) -> None:
        name = _step_name(fields)
        self.states.add(fields["State"].partition(" ")[0])
        self.has_batch |= name == BATCH
        if (start := whole_number(fields["Start"])) is not None:
            self.first_start = min(start, self.first_start or start)
        size = size_mib(tres(fields["TRESUsageInTot"]).get("mem", ""))
        self.ram_mib = max(self.ram_mib, size or 0)
        cpu_s = duration_s(fields["TotalCPU"])
        self.cpu_s = None if cpu_s is None or self.cpu_s is None else self.cpu_s + cpu_s
        self.gpus.add(fields)
        self.count = self.count or 0
        if name[:1].isdigit():
            self.count += 1
            seconds = whole_number(fields["ElapsedRaw"]) or 0
            heapq.heappush(self.longest, (seconds, -self.count, fields))
            if len(self.longest) > MAX_STEPS:
                heapq.heappop(self.longest)


def parse_rows(
    output: str | Iterable[str], delimiter: str, names: tuple[str, ...] = FIELDS
) -> list[Row]:
    """The jobs in sacct's output, which may come in pieces."""
    return rows_of(split_lines([output] if isinstance(output, str) else output, delimiter, names))


def rows_of(lines: Iterable[Fields]) -> list[Row]:
    """The jobs in these lines, in which each job's steps follow it."""
    rows: list[Row] = []
    job, steps = None, _Steps()
    for fields in lines:
        if "." not in fields["JobIDRaw"]:
            rows += [_row(job, steps)] if job else []
            job, steps = fields, _Steps()
        elif fields["JobName"] != WATCH_STEP:
            steps.add(fields)
    rows += [_row(job, steps)] if job else []
    return _join_resized(_without_revoked(rows))


def parse_steps(pieces: Iterable[str], delimiter: str, name: str) -> list[Step]:
    """The steps in sacct's output that have this name after the dot."""
    return [
        _step(fields, "")
        for fields in split_lines(pieces, delimiter, FIELDS)
        if _step_name(fields) == name and fields["JobName"] != WATCH_STEP
    ]


def split_lines(pieces: Iterable[str], delimiter: str, names: tuple[str, ...]) -> Iterator[Fields]:
    """Each line of sacct's output, as it comes."""
    cells: list[str] = []
    rest = ""
    for piece in pieces:
        *complete, rest = (rest + piece).split(delimiter)
        cells += complete
        whole = len(cells) - len(cells) % len(names)
        for first in range(0, whole, len(names)):
            fields = _BLANK.copy()
            fields.update(zip(names, cells[first : first + len(names)], strict=True))
            fields["JobID"] = fields["JobID"].strip()
            yield fields
        del cells[:whole]
    if cells or rest.strip():
        raise SlurmError("Slurm's sacct printed something that is not a list of jobs")


def packed(fields: Fields) -> str:
    """The line as one string, which takes a quarter of the memory. Slurm's text has no NUL."""
    return "\0".join(fields.values())


def unpacked(line: str) -> Fields:
    return dict(zip(FIELDS, line.split("\0"), strict=False))


def _step_name(fields: Fields) -> str:
    return fields["JobIDRaw"].partition(".")[2]


def _step(fields: Fields, job_nodes: str) -> Step:
    nodes = fields["NodeList"]
    return Step(
        _step_name(fields),
        name=_text(fields["JobName"]),
        state=_text(fields["State"].partition(" ")[0]),
        start=whole_number(fields["Start"]),
        elapsed_s=whole_number(fields["ElapsedRaw"]),
        nodes=[] if nodes in ("", job_nodes) else expand_hosts(nodes),
        gpu_count=tres_counts(fields["AllocTRES"])[0],
    )


def _without_revoked(rows: list[Row]) -> list[Row]:
    """The rows without those that a federation's other clusters keep of a job."""
    taken = {row.job.job_id_raw for row in rows if row.job.state != "REVOKED"}
    return [row for row in rows if row.job.state != "REVOKED" or row.job.job_id_raw not in taken]


def _join_resized(rows: list[Row]) -> list[Row]:
    """One row for each run. A job that gave nodes back has a row per size, but one Prolog."""
    if not any(row.job.state == "RESIZING" for row in rows):
        return rows
    later: dict[tuple[str, int], Job] = {}
    joined = []
    for row in sorted(rows, key=lambda row: row.job.submit or 0)[::-1]:
        part, key = row.job, (row.job.cluster, row.job.job_id_raw)
        if part.state == "RESIZING" and key in later:
            _add_earlier_size(later[key], part)
        else:
            later[key] = part
            joined.append(row)
    return joined[::-1]


def _add_earlier_size(whole: Job, part: Job) -> None:
    if whole.start != part.start:  # Releases differ on whether the later row starts anew.
        whole.elapsed_s = (whole.elapsed_s or 0) + (part.elapsed_s or 0)
    whole.submit, whole.eligible, whole.start = part.submit, part.eligible, part.start
    whole.nodes = list(dict.fromkeys(part.nodes + whole.nodes))
    if (part.gpu_count or 0) > (whole.gpu_count or 0):
        whole.gpu_count, whole.gpu_types = part.gpu_count, part.gpu_types
    steps = {step.step: step for step in part.steps + whole.steps}
    repeated = len(part.steps) + len(whole.steps) - len(steps)
    whole.steps = list(steps.values())[:MAX_STEPS]
    if part.step_count is not None:
        whole.step_count = (whole.step_count or 0) + part.step_count - repeated
    whole.cpu_time_s = whole.ram_used_mib = None  # They have no one size to be a share of.
    whole.peaks = None  # Each row has only some of the steps.


def _row(fields: Fields, steps: _Steps) -> Row:
    raw_id = whole_number(fields["JobIDRaw"])
    if raw_id is None or not fields["JobID"][:1].isdigit():
        raise SlurmError(f"Slurm's sacct printed a job without an id: {fields['JobID']!r:.40}")
    nodes = [] if fields["NodeList"].startswith("None") else expand_hosts(fields["NodeList"])
    limit_minutes = whole_number(fields["TimelimitRaw"])
    job = Job(
        cluster=fields["Cluster"],
        job_id=fields["JobID"],
        job_id_raw=raw_id,
        user=_text(fields["User"]),
        uid=whole_number(fields["UID"]),
        name=_text(fields["JobName"]),
        state=_text(fields["State"].partition(" ")[0]),
        account=_text(fields["Account"]),
        partition=_text(fields["Partition"]),
        qos=_text(fields["QOS"]),
        wckey=_text(fields["WCKey"].removeprefix("*")),  # The star marks a default.
        reservation=_text(fields["Reservation"]),
        constraints=_text(fields["Constraints"]),
        submit=whole_number(fields["Submit"]),
        eligible=whole_number(fields["Eligible"]),
        start=whole_number(fields["Start"]) if nodes else None,
        end=whole_number(fields["End"]),
        elapsed_s=whole_number(fields["ElapsedRaw"]),
        suspended_s=int(duration_s(fields["Suspended"]) or 0),
        time_limit_s=limit_minutes * 60 if limit_minutes else None,
        nodes=nodes,
    )
    # A requeue can clear the start before slurmctld has reported it. The steps still have theirs.
    if nodes and job.end is not None and job.start is None and steps.first_start is not None:
        job.start = min(steps.first_start, job.end)
        job.elapsed_s = max(0, job.end - job.start - job.suspended_s)
    add_resources(job, fields["AllocTRES"], fields["ReqTRES"])
    job.batch = _is_batch(fields, steps)
    job.step_failed = not steps.states.isdisjoint(("FAILED", "OUT_OF_MEMORY"))
    in_order = sorted(steps.longest, key=lambda entry: -entry[1])
    job.steps = [_step(each, fields["NodeList"]) for *_, each in in_order]
    job.step_count = steps.count
    _add_usage(job, steps)
    job.peaks = steps.gpus.peaks(job)
    # The end of a short job can reach slurmdbd before its start, and makes up this name and root.
    if job.name == "allocation" and job.uid == 0 and not fields["ReqTRES"]:
        job.name = job.uid = None
    if job.state == "PENDING" and job.start:  # Likewise its first step.
        job.state = "RUNNING"
    if job.uid is not None and job.name:
        from gpueff.slurm.submit_line import read_submission  # Slow to load; sacct starts first.

        line, work_dir = fields["SubmitLine"], fields["WorkDir"]
        found = read_submission(job.cluster, job.uid, job.name, line, work_dir, job.component)
        job.workload, job.command_line_options = found.workload, list(found.options)
    return Row(job, fields["AdminComment"], "RUNNING" in steps.states)


def _text(value: str) -> str | None:
    return value[:_MAX_TEXT] or None


def add_resources(job: Job, allocated: str, requested: str = "") -> None:
    """Fills in the job's CPUs, RAM and GPUs from two lists of TRES."""
    held = tres(allocated)
    job.cpus = whole_number(held.get("cpu", ""))
    job.cpus_requested = whole_number(tres(requested).get("cpu", ""))
    job.ram_mib = size_mib(held.get("mem", ""))
    job.gpu_count, job.gpu_types = tres_counts(allocated)
    job.gpus_requested = tres_counts(requested)[0]
    job.gpu_shares = sum(tres_counts(allocated or requested, name)[0] or 0 for name in SHARES)


def _is_batch(fields: Fields, steps: _Steps) -> bool | None:
    if steps.has_batch:
        return True
    program = fields["SubmitLine"].partition(" ")[0].rpartition("/")[2]
    return {"sbatch": True, "salloc": False, "srun": False}.get(program)


def _add_usage(job: Job, steps: _Steps) -> None:
    """Fills in, as seff does, all steps' CPU time and the RAM of the step that took the most."""
    if job.end is None:
        return
    # A site that gathers no usage, or a step that ended between two samples, shows zeros.
    job.ram_used_mib = steps.ram_mib or None
    if steps.cpu_s is not None and (steps.cpu_s or job.ram_used_mib):
        job.cpu_time_s = round(steps.cpu_s, 3)
