"""Everything behind a verdict, to settle a dispute."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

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


MailAbout = Callable[[Run], str | None]


class Item(NamedTuple):
    text: str
    depth: int = 1  # 2 lies under the last item of depth 1.


class Topic(NamedTuple):
    title: str
    items: Sequence[Item] = ()
    quoted: Sequence[str] = ()  # Lines to show as they are.


def explained_report(group: Group, settings: Settings, mail_about: MailAbout) -> str:
    if group.array_verdict is None:
        return group_report(group, settings, lambda each: _as_text(run_topics(each, mail_about)))
    explanation = _as_text(array_topics(group, group.array_verdict, mail_about))
    return "\n\n".join(filter(None, (group_report(group, settings), explanation)))


def _as_text(topics: list[Topic]) -> str:
    return blocks(*map(_topic_lines, topics))


def _topic_lines(topic: Topic) -> list[str]:
    lines = paragraph(topic.title)
    for text, depth in topic.items:
        lines += paragraph(text, "  " * (depth + 1), "  " * depth)
    return [*lines, "", *topic.quoted] if topic.quoted else lines


def array_topics(group: Group, verdict: Verdict, mail_about: MailAbout | None) -> list[Topic]:
    """The reasons for an array's verdict; none if no task was recorded."""
    first = next((run for run in group.runs if run.is_recorded), None)
    if first is None:
        return []
    pointer = Topic(f"`gpueff {first.job.job_id} --explain` says how a task was measured.")
    return [*_checks(verdict), *_estimates(verdict), *_mail(first, mail_about), pointer]


def run_topics(member: Judged, mail_about: MailAbout | None) -> list[Topic]:
    """How a run was measured and judged; nothing if it was not recorded."""
    run = member.run
    if not run.is_recorded:
        return []
    mail = _mail(run, mail_about) if run.source.is_slurm_job else []
    names = iter(zip(measures.gpu_names(run), run.gpus, strict=True))
    nodes = [
        _node(record, [item for _ in record.gpus for item in _gpu_items(*next(names))])
        for record in run.records
        if not run.source.is_partial  # A comment's figures are all in the report.
    ]
    return [_coverage(run), *nodes, *_checks(member.verdict), *_estimates(member.verdict), *mail]


def _coverage(run: Run) -> Topic:
    facts = [
        "A GPU is busy while any kernel runs on it. GPU Efficiency is the busy share of the time. "
        "Time without readings counts as neither busy nor idle."
    ]
    if (coverage_pct := run.figures.coverage_pct) is not None:
        allocated = units.clock_time(gpu_wall_s(run))
        facts.append(f"Readings cover {coverage_pct:.1f}% of the {allocated} of GPU time.")
    if run.missing_nodes:
        facts.append(f"Missing nodes, which sent no record: {', '.join(run.missing_nodes)}.")
    if run.source.is_partial:
        facts.append(f"The record is partial: {why_partial(run.source)}.")
    return Topic("How this was measured", list(map(Item, facts)))


def _node(record: NodeRecord, gpu_items: list[Item]) -> Topic:
    title = f"Node {record.node}" if record.node else "The log"
    driver = f", driver {record.driver}" if record.driver else ""
    since = f" from {units.local_time(record.start, True)}" if record.start else ""
    length = units.clock_time(record.elapsed_s)
    ending = _ENDINGS.get(record.ended_by)
    facts = [f"Recorded{since} for {length}{f'; {ending}' if ending else ''}."]
    if record.identified_by:
        facts.append(f"GPUs identified: {record.identified_by}.")
    if record.problem:
        facts.append(f"Not measured: {record.problem}.")
    if record.worked_elsewhere:
        facts.append("The job also had a process on a GPU that Slurm did not give it.")
    return Topic(title + driver, [*map(Item, facts), *gpu_items])


def _gpu_items(name: str, gpu: HeldGpu) -> list[Item]:
    uuid = f", {gpu.device.uuid}" if gpu.device.uuid else ""
    facts = (Item(fact, 2) for fact in (*_utilization_facts(gpu), *_other_facts(gpu)))
    return [Item(f"{name}: {gpu.device.name or 'unknown model'}{uuid}"), *facts]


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


def _checks(verdict: Verdict) -> list[Topic]:
    """Each rule in its order: its figures beside their limits, and then its outcome."""
    if not verdict.thresholds:
        return []
    found = {finding.code for finding in verdict.findings}
    items, others = [], []
    for rule in (file.RULE for file in RULE_FILES):
        thresholds = [each for each in verdict.thresholds if each.code == rule.code]
        if not thresholds and rule.code not in found:
            others.append(rule.code)
            continue
        wording = wording_of(rule.code)
        items.append(Item(f"{rule.code}: {wording.MEANING}?"))
        for threshold in thresholds:
            what, figure, limit = wording.comparison(threshold)
            items.append(Item(f"{what}: {figure} (fine: {limit})", 2))
        items.append(Item("Result: found." if rule.code in found else "Result: not found.", 2))
        if rule.is_final and rule.code in found:
            items.append(Item("That ends the checks."))
            break
    else:
        items += [Item(f"These did not apply: {', '.join(others)}.")] if others else []
    return [Topic("The checks, in order", items)]


def _estimates(verdict: Verdict) -> list[Topic]:
    items = []
    for each in verdict.estimates:
        outcome = f"Ruled out: {OBSTACLES[each.obstacle]}" if each.obstacle else "It fits"
        name = described(each.gpu).partition(" ")[2]
        items.append(Item(f"{name}: {each.slowdown:.1f} times as long. {outcome}."))
    title = "Smaller GPUs, and how long the run would take on each (estimates)"
    return [Topic(title, items)] if items else []


def _mail(run: Run, mail_about: MailAbout | None) -> list[Topic]:
    if mail_about is None:
        return []
    try:
        mail = mail_about(run)
    except GpueffError as error:  # It may be hidden from this reader.
        return [Topic(f"Mail: {error}.")]
    if mail is None:
        return [Topic("Mail: none on record.")]
    return [Topic("The mail, as it was sent:", quoted=list(map(printable, mail.splitlines())))]
