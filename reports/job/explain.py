"""Everything behind a verdict, to settle a dispute."""

from collections.abc import Callable

from gpueff.advice.findings import Verdict
from gpueff.advice.rules import RULE_FILES
from gpueff.base import units
from gpueff.base.errors import GpueffError
from gpueff.base.layout import blocks, paragraph
from gpueff.base.text import printable
from gpueff.model.contradictions import MISSED_WORK, STRAY_WORK
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.record import NodeRecord, Span
from gpueff.model.run import Run
from gpueff.model.wall_time import gpu_wall_s
from gpueff.query.judged import Group, Judged
from gpueff.reports.job import measures
from gpueff.reports.job.phrases import OBSTACLES, described, why_partial
from gpueff.reports.job.report import group_report
from gpueff.reports.job.wording import wording_of
from gpueff.settings.load import Settings

_MAX_SPANS = 8
_METHODS = {
    "ring": "every sample that the driver took, so that no burst is missed",
    "poll": "readings taken at intervals; a short burst can fall between two",
    "mixed": "the driver's samples and, where they failed, GPM or readings taken at intervals",
    "gpm": "the GPU's performance counters (GPM)",
    "log": "the lines of a log",
}
_MEMORY_METHODS = {
    "v2": "the device's used memory, without the driver's reserve",
    "v1": "the device's used memory, through the driver's older call",
    "processes": "the sum over its processes",
}
_ENDINGS = {
    None: "it is still recording",
    "epilog": "the job's end stopped it",
    "job-gone": "it stopped on finding the job gone",
    "abandoned": "it was cut short, and its last checkpoint stands",
}


def explained_report(
    group: Group, settings: Settings, mail_about: Callable[[Run], str | None]
) -> str:
    recorded = [run for run in group.runs if run.is_recorded]
    if group.array_verdict is None or not recorded:
        return group_report(group, settings, lambda member: _explanation(member, mail_about))
    return blocks(
        [group_report(group, settings)],
        _check_lines(group.array_verdict),
        _estimate_lines(group.array_verdict),
        _mail_lines(recorded[0], mail_about),
        [f"`gpueff {recorded[0].job.job_id} --explain` says how a task was measured."],
    )


def _explanation(member: Judged, mail_about: Callable[[Run], str | None]) -> str:
    run = member.run
    if not run.is_recorded:
        return ""
    mail = _mail_lines(run, mail_about) if run.source.is_slurm_job else []
    names = iter(zip(measures.gpu_names(run), run.gpus, strict=True))
    nodes = [
        _node_lines(record) + [line for _ in record.gpus for line in _gpu_lines(*next(names))]
        for record in run.records
        if not run.source.is_partial  # A comment's figures are all in the report.
    ]
    checks, estimates = _check_lines(member.verdict), _estimate_lines(member.verdict)
    return blocks(_coverage_lines(run), *nodes, checks, estimates, mail)


def _item(text: str, depth: int = 1) -> list[str]:
    return paragraph(text, "  " * (depth + 1), "  " * depth)


def _coverage_lines(run: Run) -> list[str]:
    lines, coverage_pct = ["How this was measured"], run.figures.coverage_pct
    lines += _item(
        "A GPU is busy while any kernel runs on it. GPU Efficiency is the busy share of the time. "
        "Time without readings counts as neither busy nor idle."
    )
    if coverage_pct is not None:
        allocated = units.clock_time(gpu_wall_s(run))
        lines += _item(f"Readings cover {coverage_pct:.1f}% of the {allocated} of GPU time.")
    if run.missing_nodes:
        lines += _item(f"Missing nodes, which sent no record: {', '.join(run.missing_nodes)}.")
    if run.source.is_partial:
        lines += _item(f"The record is partial: {why_partial(run.source)}.")
    return lines


def _node_lines(record: NodeRecord) -> list[str]:
    title = f"Node {record.node}" if record.node else "The log"
    lines = paragraph(title + (f", driver {record.driver}" if record.driver else ""))
    since = f" from {units.local_time(record.start, True)}" if record.start else ""
    length = units.clock_time(record.elapsed_s)
    ending = _ENDINGS.get(record.ended_by)
    lines += _item(f"Recorded{since} for {length}{f'; {ending}' if ending else ''}.")
    if record.identified_by:
        lines += _item(f"GPUs identified: {record.identified_by}.")
    if record.problem:
        lines += _item(f"Not measured: {record.problem}.")
    if record.worked_elsewhere:
        lines += _item("The job also had a process on a GPU that Slurm did not give it.")
    return lines


def _gpu_lines(name: str, gpu: HeldGpu) -> list[str]:
    uuid = f", {gpu.device.uuid}" if gpu.device.uuid else ""
    lines = _item(f"{name}: {gpu.device.name or 'unknown model'}{uuid}")
    for fact in (*_utilization_facts(gpu), *_other_facts(gpu)):
        lines += _item(fact, 2)
    return lines


def _utilization_facts(gpu: HeldGpu) -> list[str]:
    usage, record = gpu.usage, gpu.record
    if usage.util_pct is None:
        facts = [f"Utilization: {measures.not_measured(gpu.not_measured)}."]
        if gpu.attached and gpu.attached.working:
            facts.append(f"A process held its memory from {_spans([gpu.attached.working])}.")
        return facts
    method = "the driver's figures for this job's processes" if gpu.shared else None
    if gpu.attached:
        method = "the slice reports no utilization, but no process was ever attached to it"
    method = method or _METHODS.get(record.method or "", record.method or "unknown")
    facts = [
        f"Utilization: {usage.util_pct:.1f}%, busy for {units.clock_time(usage.busy_s)} of the "
        f"{units.clock_time(usage.covered_s)} with readings.",
        f"Method: {method}.",
        f"Longest gaps in coverage: {_spans(usage.gaps)}.",
        f"Longest idle stretches: {_spans(_longest(usage.idle_spans))}.",
    ]
    return facts + ([f"Working phase: {_spans([usage.working])}."] if usage.working else [])


def _other_facts(gpu: HeldGpu) -> list[str]:
    usage, record, facts = gpu.usage, gpu.record, []
    if usage.mem_peak_mib is not None:
        method = (
            "this job's processes" if gpu.shared else _MEMORY_METHODS.get(record.mem_method or "")
        )
        source = f" ({method})" if method else ""
        facts.append(f"Memory: {usage.mem_peak_mib:,} MiB at its peak{source}.")
    elif record.mem_ambiguous and record.own_mem_peak_mib:
        facts.append(f"The job's processes held at least {record.own_mem_peak_mib:,} MiB.")
    if usage.power_mean_w is not None:
        facts.append(f"Power: {usage.power_mean_w:.0f} W on average.")
    if record.temperature_peak_c is not None:
        facts.append(f"Temperature: {record.temperature_peak_c} C at its peak.")
    if record.watched_s:
        own, foreign = map(units.clock_time, (record.own_attached_s, record.foreign_attached_s))
        facts.append(f"Processes seen on it: this job's for {own}, other jobs' for {foreign}.")
    for seconds, why in ((record.missed_work_s, MISSED_WORK), (record.stray_work_s, STRAY_WORK)):
        if seconds:
            facts.append(f"Left out: {units.clock_time(seconds)} in which {why}.")
    if gpu.fault and gpu.fault != gpu.not_measured:
        facts.append(f"A fault of the node: {gpu.fault}.")
    if record.throttled_s:
        facts.append(f"Slowed by its hardware for {units.clock_time(record.throttled_s)}.")
    if record.lost:
        facts.append("The GPU was lost during the run.")
    return facts + [
        f"{counter.capitalize()}: {measures.not_measured(reason)}."
        for counter, reason in record.unmeasured.items()
        if reason != gpu.not_measured
    ]


def _longest(spans: list[Span]) -> list[Span]:
    """The longest few, in the order of time."""
    longest = sorted(spans, key=lambda span: span.length_s)[-_MAX_SPANS:]
    return sorted(longest, key=lambda span: span.start_s)


def _spans(spans: list[Span]) -> str:
    """The spans as text, in times from the record's start."""
    clock = units.clock_time
    texts = (f"{clock(span.start_s)} to {clock(span.start_s + span.length_s)}" for span in spans)
    return ", ".join(texts) or "none"


def _check_lines(verdict: Verdict) -> list[str]:
    """Each rule in its order: its figures beside their limits, and then its outcome."""
    if not verdict.thresholds:
        return []
    found = {finding.code for finding in verdict.findings}
    lines, others = ["The checks, in order"], []
    for rule in (file.RULE for file in RULE_FILES):
        thresholds = [each for each in verdict.thresholds if each.code == rule.code]
        if not thresholds and rule.code not in found:
            others.append(rule.code)
            continue
        wording = wording_of(rule.code)
        lines += _item(f"{rule.code}: {wording.MEANING}?")
        for threshold in thresholds:
            what, figure, limit = wording.comparison(threshold)
            lines += _item(f"{what}: {figure} (fine: {limit})", 2)
        lines += _item("Result: found." if rule.code in found else "Result: not found.", 2)
        if rule.is_final and rule.code in found:
            return lines + _item("That ends the checks.")
    return lines + (_item(f"These did not apply: {', '.join(others)}.") if others else [])


def _estimate_lines(verdict: Verdict) -> list[str]:
    lines = ["Smaller GPUs, and how long the run would take on each (estimates)"]
    for each in verdict.estimates:
        outcome = f"Ruled out: {OBSTACLES[each.obstacle]}" if each.obstacle else "It fits"
        name = described(each.gpu).partition(" ")[2]
        lines += _item(f"{name}: {each.slowdown:.1f} times as long. {outcome}.")
    return lines if verdict.estimates else []


def _mail_lines(run: Run, mail_about: Callable[[Run], str | None]) -> list[str]:
    try:
        mail = mail_about(run)
    except GpueffError as error:  # It may be hidden from this reader.
        return [f"Mail: {error}."]
    if mail is None:
        return ["Mail: none on record."]
    return ["The mail, as it was sent:", "", *map(printable, mail.splitlines())]
