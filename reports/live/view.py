"""A scene as lines of text, in as much detail as the screen has room for."""

import textwrap
from typing import NamedTuple

from rich.text import Text

from gpueff.base import units
from gpueff.base.layout import shortened, sparkline
from gpueff.model.figures import coarse_timeline
from gpueff.reports.job.guidance import condition_text, pasted_lines, worded
from gpueff.reports.live.scene import Scene
from gpueff.reports.live.tables import Header, Look, gpu_table, process_table, span

_LEAST_GRAPH_ROWS, _MOST_GRAPH_ROWS = 2, 8
_AXIS_WIDTH = 11


def plain_frame(scene: Scene, look: Look) -> str:
    return "\n".join(line.plain.rstrip() for line in [_title(scene, look), *_body(scene, look)])


def screenful(scene: Scene, look: Look, scrolled: int) -> tuple[list[Text], int]:
    """Exactly the screen's lines, and how far they are scrolled once that is kept in range."""
    room = max(1, (look.height or 0) - 2)
    body = _body(scene, Look(look.width, room, look.ascii))
    scrolled = max(0, min(scrolled, len(body) - room))
    shown, keys = body[scrolled : scrolled + room], "q quits"
    if len(body) > room:
        keys += f"  arrows and space scroll  lines {scrolled + 1}-{scrolled + room} of {len(body)}"
        above = [line for line in body[: scrolled + 1] if isinstance(line, Header) or not line]
        if above and above[-1] and room > 1:
            shown[0] = above[-1]
    lines = [_title(scene, look), *shown, *[Text()] * (room - len(shown)), Text(keys, "dim")]
    return [_cropped(line, look) for line in lines], scrolled


def _cropped(line: Text, look: Look) -> Text:
    if line.cell_len <= look.width:
        return line
    line = line.copy()
    line.truncate(look.width - 1, overflow="crop")
    return line + look.plain("…")


def _title(scene: Scene, look: Look) -> Text:
    job = scene.run.job
    if not scene.run.source.is_slurm_job:
        return Text(look.safe(f"GPUs of {job.name}"), "bold")
    facts = [job.user, job.state]
    if job.state != "PENDING" and job.elapsed_s is not None:
        facts.append(units.clock_time(job.elapsed_s))
        if limit_s := job.finite_time_limit_s:
            facts.append(f"{units.clock_time(max(0, limit_s - job.elapsed_s))} left")
    rest = look.safe("  ".join(filter(None, facts)))
    room = max(4, look.width - len(f"Job {job.job_id} ()  {rest}"))
    name = look.safe(job.name or "")
    name = name if look.height is None else look.plain(shortened(name, room))
    return Text.assemble((f"Job {job.job_id} ({name})", "bold"), "  ", rest)


def _body(scene: Scene, look: Look) -> list[Text]:
    notes = [line for note in _notes(scene) for line in _wrapped(note, look, "yellow")]
    if not scene.run.gpus:
        return [Text(), *notes]
    top, verdict = [*notes, *_wrapped(_so_far(scene), look)], _verdict(scene, look)
    gpus, processes = gpu_table(scene, look), process_table(scene, look)
    roomy = _spaced(top + verdict, gpus, processes)
    if look.height is None:
        return roomy
    if len(roomy) <= look.height:
        return roomy + _graphs(scene, look, look.height - len(roomy))
    # The GPUs matter most, so the verdict gives way and is repeated in full at the end.
    spare = look.height - len(top + gpus + processes)
    kept = verdict[: spare if spare > 0 else 2]
    if kept == verdict:
        return top + verdict + gpus + processes
    kept[-1] = kept[-1].copy()
    kept[-1].truncate(look.width - 2, overflow="crop")
    kept[-1].append(look.plain(" …"))
    return _spaced(top + kept + gpus + processes, verdict)


def _spaced(*parts: list[Text]) -> list[Text]:
    return [line for part in parts if part for line in (Text(), *part)][1:]


def _wrapped(text: str, look: Look, style: str = "") -> list[Text]:
    lines = textwrap.wrap(
        look.safe(text), look.width, break_long_words=False, break_on_hyphens=False
    )
    return [Text(line, style) for line in lines]


def _notes(scene: Scene) -> list[str]:
    gpus = scene.run.gpus
    reasons = {gpu.not_measured for gpu in gpus if gpu.record.watched_s or gpu.record.unmeasured}
    notes = scene.notes + [f"Use not measured: {why}." for why in sorted(filter(None, reasons))]
    if any(gpu.shared for gpu in gpus):
        notes.append("A shared GPU: utilization and memory are this job's, the rest the card's.")
    return notes


def _so_far(scene: Scene) -> str:
    figures = scene.run.figures
    mean = "not measured" if figures.util_pct is None else units.percent(figures.util_pct)
    parts = [f"mean utilization {mean}"]
    if figures.mem_peak_mib is not None:
        parts.append(f"peak memory {units.memory(figures.mem_peak_mib)}")
    if figures.energy_wh is not None:
        parts.append(units.energy(figures.energy_wh))
    return f"{'Since the watch began' if scene.since_watch else 'So far'}: {', '.join(parts)}"


def _verdict(scene: Scene, look: Look) -> list[Text]:
    if scene.verdict is None or scene.run.figures.util_pct is None:
        return []
    findings = worded(scene.verdict)
    if not findings:
        return [Text("Verdict: nothing to change so far.", "green")]
    style = "" if findings[0].code == "too-little-data" else "yellow"
    # A small screen shows one line, so the condition stands before the options, and not first.
    condition = condition_text(scene.verdict) if any(each.sbatch for each in findings) else ""
    said = filter(None, [*(finding.text for finding in findings), condition])
    lines = _wrapped(f"Verdict: {' '.join(said)}", look, style)
    return lines + [Text(look.plain(line), style) for line in pasted_lines(scene.verdict)]


class _Graph(NamedTuple):
    title: str
    series: str
    full: float
    top_label: str
    color: str


def _graphs(scene: Scene, look: Look, room: int) -> list[Text]:
    """Utilization over time, and memory too if both fit. Each has a gap and a title."""
    several, total_mib = len(scene.run.gpus) > 1, scene.run.figures.mem_total_mib
    title = "Utilization, mean of all GPUs" if several else "Utilization"
    graphs = [_Graph(title, "util_pct", 100, "100%", "cyan")]
    if total_mib and room >= 2 * (_LEAST_GRAPH_ROWS + 2):
        title = "Memory, on the fullest GPU" if several else "Memory"
        graphs.append(_Graph(title, "mem_mib", total_mib, units.memory(total_mib), "magenta"))
    rows = min(_MOST_GRAPH_ROWS, room // len(graphs) - 2)
    if rows < _LEAST_GRAPH_ROWS or look.width <= _AXIS_WIDTH:
        return []
    return [line for graph in graphs for line in _graph(graph, scene, look, rows)]


def _graph(graph: _Graph, scene: Scene, look: Look, rows: int) -> list[Text]:
    start, end = span(scene)
    values = coarse_timeline(scene.run.gpus, start, end, graph.series, look.width - _AXIS_WIDTH)
    if all(value is None for value in values):
        return []
    lines = [Text(), Text(f"{graph.title}, over {units.rough_time(end - start)}", "bold")]
    labels = {0: "0", rows - 1: graph.top_label}
    for row in reversed(range(rows)):
        axis = f"{labels.get(row, ''):>9} |"
        bars = "".join(_bar(value, graph.full / rows, row) for value in values)
        lines.append(Text.assemble((axis, "dim"), (look.plain(bars), graph.color)))
    return lines


def _bar(value: float | None, per_row: float, row: int) -> str:
    """The part of a column that lies in one row of a graph, counted from the bottom."""
    if row and (value is None or value <= row * per_row):
        return " "
    return sparkline([None if value is None else value / per_row - row], 1)
