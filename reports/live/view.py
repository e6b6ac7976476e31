"""A scene as lines of text, in as much detail as the screen has room for."""

import textwrap

from rich.text import Text

from gpueff.base import units
from gpueff.base.layout import shortened
from gpueff.reports.job.all_clear import without_findings
from gpueff.reports.job.guidance import condition_text, pasted_lines, worded
from gpueff.reports.live.graphs import activity_line, graphs
from gpueff.reports.live.scene import Scene
from gpueff.reports.live.tables import Header, Look, gpu_table, process_table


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
    top, activity = [*notes, *_wrapped(_so_far(scene), look)], activity_line(scene, look)
    warning = _memory_warning(scene, look)
    verdict = warning + _verdict(scene, look)
    gpus, processes = gpu_table(scene, look), process_table(scene, look)
    roomy = _spaced(top + activity + verdict, gpus, processes)
    if look.height is None:
        return roomy
    if len(roomy) <= look.height:
        return roomy + graphs(scene, look, look.height - len(roomy))
    # The GPUs matter most, so the verdict gives way and is repeated in full at the end.
    spare = look.height - len(top + gpus + processes)
    # The line of activity gives way only where it would leave the verdict no line.
    if not 0 < spare <= len(verdict[: len(warning) + 1]):
        top, spare, activity = top + activity, spare - len(activity), []
    kept = verdict[: spare if spare > 0 else 2]
    if kept == verdict:
        return top + verdict + gpus + processes + activity
    if len(kept) > len(warning):
        kept[-1] = kept[-1].copy()
        kept[-1].truncate(look.width - 2, overflow="crop")
        kept[-1].append(look.plain(" …"))
    return _spaced(top + kept + gpus + processes, activity + verdict)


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
    notes = scene.notes + [
        f"Busy time not measured: {why}." for why in sorted(filter(None, reasons))
    ]
    if any(gpu.shared for gpu in gpus):
        notes.append("A shared GPU: Busy and Held are this job's. The rest is the whole card's.")
    return notes


def _so_far(scene: Scene) -> str:
    figures = scene.run.figures
    parts = ["busy time not measured"]
    if figures.util_pct is not None:
        parts = [f"busy {units.percent(figures.util_pct)} of the time"]
    if figures.mem_peak_mib is not None:
        parts.append(f"held at most {units.memory(figures.mem_peak_mib)}")
    if figures.energy_wh is not None:
        parts.append(units.energy(figures.energy_wh))
    return f"{'Since the watch began' if scene.since_watch else 'So far'}: {', '.join(parts)}"


def _memory_warning(scene: Scene, look: Look) -> list[Text]:
    """When growing memory will be full. It leads the verdict, so the smallest screen shows it."""
    if scene.full_in_s is None:
        return []
    when = f"will be full in about {units.rough_time(scene.full_in_s)}"
    text = f"GPU memory keeps growing. It {when if scene.full_in_s >= 1 else 'is full now'}."
    return _wrapped(text, look, "bold red")


def _verdict(scene: Scene, look: Look) -> list[Text]:
    if scene.verdict is None or scene.run.figures.util_pct is None:
        return []
    findings = worded(scene.verdict)
    if not findings:
        all_clear = " ".join(without_findings(scene.verdict, [scene.run]))
        return _wrapped(f"Verdict: {all_clear or 'Nothing to judge yet.'}", look)
    style = "" if findings[0].code == "too-little-data" else "yellow"
    # A small screen shows one line, so the condition stands before the options, and not first.
    condition = condition_text(scene.verdict) if any(each.sbatch for each in findings) else ""
    said = filter(None, [*(finding.text for finding in findings), condition])
    lines = _wrapped(f"Verdict: {' '.join(said)}", look, style)
    return lines + [Text(look.plain(line), style) for line in pasted_lines(scene.verdict)]
