"""The line in sacct's AdminComment: numbers and fixed words, in lower case and without quotes."""

import math
import re

from gpueff.model.figures import Figures
from gpueff.model.from_comment import rebuilt_gpu, rebuilt_record
from gpueff.model.job import Job
from gpueff.model.record import Device, NodeRecord
from gpueff.model.run import Run
from gpueff.model.source import Source

PREFIX = "gpueff1 "
MAX_BYTES = 256
_LEVELS = "0123456789a"  # Tenths of full use; "." is no use at all, and "-" no readings.
# "0" is some use, but under 5%.
_PCT_OF_MARK = {mark: 10 * tenths for tenths, mark in enumerate(_LEVELS)} | {"0": 2, ".": 0}
_MAX_GPUS_LISTED = 8
_MAX_GPUS = 100_000
_NUMBER = re.compile(r"\d{1,12}(\.\d{1,6})?", re.ASCII)
_WORDS = {"nvidia": "NVIDIA", "tesla": "Tesla", "geforce": "GeForce", "pcie": "PCIe"}


def text_comment(run: Run) -> str:
    figures = run.figures
    facts = {
        "util": _number(figures.util_pct, 1),
        "mem_mib": _number(figures.mem_peak_mib),
        "of_mib": _number(figures.mem_total_mib),
        "gpus": _number(figures.gpu_count),
        "cov": _number(figures.coverage_pct),
        "wh": _number(figures.energy_wh, 1),
        # sacctmgr writes to a job's newest row, so the line says which run it is about.
        "start": _number(run.job.start),
    }
    line = PREFIX + " ".join(f"{key}={value}" for key, value in facts.items())
    each = [f"{_number(g.usage.util_pct, 1)}/{_number(g.usage.mem_peak_mib)}" for g in run.gpus]
    is_listed = len(each) == figures.gpu_count and 1 < len(each) <= _MAX_GPUS_LISTED
    extras = {
        "shared": "1" if any(gpu.shared for gpu in run.gpus) else "",
        # These excuse a low figure, so a reader of the comment alone needs them.
        "video": _share(run, [gpu.record.video_busy_s for gpu in run.gpus]),
        "throttled": _share(run, [gpu.record.throttled_s for gpu in run.gpus]),
        "lost": "1" if any(gpu.record.lost for gpu in run.gpus) else "",
        "oom": "1" if any(record.out_of_memory for record in run.records) else "",
        "peak_unsure": "" if all(gpu.peak_is_certain for gpu in run.gpus) else "1",
        "model": re.sub(r"[^a-z0-9.-]+", "_", (figures.gpu_name or "").lower()),
        "timeline": "".join(map(_mark, run.timeline)),
        "each": "+".join(each) if is_listed else "",
    }
    for key, value in extras.items():
        if value and len(longer := f"{line} {key}={value}") <= MAX_BYTES:
            line = longer
    return line


def _mark(pct: int | None) -> str:
    if pct is None:
        return "-"
    return _LEVELS[round(pct / 10)] if pct else "."


def _share(run: Run, seconds: list[float]) -> str:
    """The longest of the times in percent of the run, rounded up; empty for none."""
    pct = min(100, math.ceil(100 * max(seconds, default=0) / (run.job.elapsed_s or 1)))
    return str(pct) if pct else ""


def _number(value: float | None, decimals: int = 0) -> str:
    return "none" if value is None else f"{value:.{decimals}f}"


def read_text_comment(job: Job, comment: str) -> Run | None:
    """The run that the comment describes; None for anything but our line about this very run."""
    if not comment.startswith(PREFIX) or len(comment) > MAX_BYTES:
        return None
    facts = facts_in(comment)
    if facts.get("start") != str(job.start):
        return None
    figures = Figures(
        gpu_count=_whole(facts.get("gpus")),
        gpu_name=_model_name(facts.get("model", "")),
        util_pct=_percent(facts.get("util")),
        coverage_pct=_percent(facts.get("cov")),
        mem_peak_mib=_whole(facts.get("mem_mib")),
        mem_total_mib=_whole(facts.get("of_mib")),
        energy_wh=_parse(facts.get("wh")),
        timeline=[_PCT_OF_MARK.get(mark) for mark in facts.get("timeline", "")],
    )
    if figures.util_pct is None:
        figures.not_measured = "the job's comment holds no utilization"
    return run_from_facts(job, figures, facts)


def facts_in(line: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in line.split() if "=" in word)


def run_from_facts(job: Job, figures: Figures, facts: dict[str, str]) -> Run:
    """The run with these totals, and with what a comment's other facts say of its GPUs."""
    return Run(job, _records(job, figures, facts), Source.COMMENT, figures)


def _records(job: Job, figures: Figures, facts: dict[str, str]) -> list[NodeRecord]:
    """The GPUs one by one, where the line tells them apart."""
    listed = [entry.partition("/") for entry in facts.get("each", "").split("+") if entry]
    each = [(_percent(util), _whole(mem)) for util, _, mem in listed]
    if figures.gpu_count == 1:
        each = [(figures.util_pct, figures.mem_peak_mib)]
    if not each and facts.keys() & {"shared", "video", "throttled", "lost", "oom"}:
        each = [(None, None)] * min(figures.gpu_count or 0, _MAX_GPUS)
    if not each:
        return []
    total_mib = figures.mem_total_mib if figures.gpu_name else None
    device = Device(name=figures.gpu_name, mem_total_mib=total_mib)
    gpus = [rebuilt_gpu(job, device, figures.coverage_pct or 0, pct, mib) for pct, mib in each]
    for gpu in gpus:
        gpu.video_busy_s = (job.elapsed_s or 0) * (_percent(facts.get("video")) or 0) / 100
        gpu.throttled_s = (job.elapsed_s or 0) * (_percent(facts.get("throttled")) or 0) / 100
        gpu.lost = "lost" in facts
        if "shared" in facts:
            gpu.own = gpu.usage
        if "peak_unsure" in facts:
            gpu.mem_method = "processes"  # The method whose peak is not relied on.
    record = rebuilt_record(job, ",".join(job.nodes), gpus)
    record.out_of_memory = "oom" in facts
    return [record]


def _model_name(written: str) -> str | None:
    def spelt(word: re.Match[str]) -> str:
        is_profile = "g." in word[0]
        return word[0] if is_profile else _WORDS.get(word[0], word[0].upper())

    return re.sub(r"[a-z0-9.]+", spelt, written).replace("_", " ") or None


def _parse(text: str | None) -> float | None:
    return float(text) if text and _NUMBER.fullmatch(text) else None


def _whole(text: str | None) -> int | None:
    number = _parse(text)
    return None if number is None else round(number)


def _percent(text: str | None) -> float | None:
    number = _parse(text)
    return number if number is not None and number <= 100 else None
