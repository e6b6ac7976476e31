"""The note that cli_filter.lua prints at submission, with the request that it is meant for.

Its file has a name, a tab and a value on each line. The filter only compares and prints them.
"""

from typing import NamedTuple

from gpueff.advice.briefs import recent
from gpueff.advice.findings import Finding, Verdict
from gpueff.advice.outcomes import way_back
from gpueff.advice.request import RequestChange
from gpueff.base.text import printable
from gpueff.model.history import History, RunBrief
from gpueff.reports.job.guidance import meaning, quoted
from gpueff.reports.job.phrases import described
from gpueff.reports.job.sbatch import sbatch_options
from gpueff.settings.load import Settings

_FORMAT = 1  # Sites keep old copies of the filter, which are silent on another format.


class _Note(NamedTuple):
    lines: list[str]  # With {script} where the filter puts the path as typed.
    change: RequestChange
    latest: RunBrief


def note_lines(history: History, verdict: Verdict, settings: Settings, script: str) -> list[str]:
    """What sbatch prints when the script is submitted with its old request."""
    note = _note(history, verdict, settings)
    return [f"gpueff: {line.replace('{script}', script)}" for line in note.lines] if note else []


def submission_note(history: History, verdict: Verdict, settings: Settings) -> bytes | None:
    """The content of the note's file; None where no request could ignore the advice."""
    note = _note(history, verdict, settings)
    if note is None:
        return None
    lines, change, latest = note
    fields = {
        "format": _FORMAT,
        "expires": round(latest.end + settings.advice.workload_days * 86400),
        "pause_s": round(settings.advice.submission_pause_s),
        "submitted": max(run.submit or 0 for run in history.runs),
        **_old_request(latest, change),
    }
    pairs = [*fields.items(), *(("line", line) for line in lines)]
    rows = (f"{key}\t{printable(str(value))}\n" for key, value in pairs if value is not None)
    return "".join(rows).encode()


def _note(history: History, verdict: Verdict, settings: Settings) -> _Note | None:
    runs, name = recent(history, settings), history.workload.label
    if history.workload.kind != "script" or not runs:
        return None
    latest = runs[-1]
    if verdict.withdrawn:
        change = way_back(verdict.withdrawn)
        harm = "was far slower" if verdict.withdrawn.harm == "slow" else "failed"
        lines = [f"With the advised request, {name} {harm}. That advice is withdrawn."]
        return _Note(lines + _what_to_do("Go back to", change), change, latest)
    if finding := next((f for f in verdict.findings if _can_be_ignored(f, latest)), None):
        return _Note(_lines(finding, name, len(runs)), finding.change or RequestChange(), latest)
    return None


def _can_be_ignored(finding: Finding, latest: RunBrief) -> bool:
    """Whether the filter can tell a request that ignores the finding from one that follows it."""
    change = finding.change
    if change is None:
        return finding.action == "no-gpu"
    is_fewer_gpus = change.gres and not finding.gpu
    return bool(sbatch_options(change)) and not (is_fewer_gpus and latest.request.gpus is None)


def _old_request(run: RunBrief, change: RequestChange) -> dict[str, object]:
    """What stays if the advice is ignored. CPUs and RAM count if it is about them."""
    old = run.request
    old_type = old.gpu_type and old.gpu_type.lower()
    new_type = change.gres and change.gres.type and change.gres.type.lower()
    fields: dict[str, object] = {
        "partition": old.partition,
        "gpu_type": old_type,
        "gpus": old.shares or _any_of(old.gpus, run.gpus_requested),
        "nodes": old.nodes,
        "constraint": old.constraints,
        "new_partition": None if change.partition == old.partition else change.partition,
        "new_gpu_type": None if new_type == old_type else new_type,
    }
    if change.gres or change.nodes:
        return fields
    if change.cpus_per_task or change.cpus_per_gpu:
        fields["cpus"] = _any_of(old.cpus, run.cpus_requested)
    if change.ram_mib and old.ram_mib:
        fields["ram_mib"] = round(old.ram_mib)
    return fields


def _any_of(given: int | None, requested: int | None) -> str | None:
    return ",".join(str(count) for count in sorted({given or 0, requested or 0} - {0})) or None


def _lines(finding: Finding, name: str, run_count: int) -> list[str]:
    runs = f"the last run of {name}" if run_count == 1 else f"recent runs of {name}"
    first = f"In {runs}, {meaning(finding.code)}."
    if finding.change is None:
        return [
            first,
            "Check that the code uses CUDA. If it needs no GPU, ask for none.",
            "For the figures, run: gpueff workloads {script}",
        ]
    if finding.code == "too-large" and finding.gpu:
        first = f"For {runs}, a smaller GPU would do: {described(finding.gpu)}."
    return [first, *_what_to_do("Next time, use", finding.change)]


def _what_to_do(lead: str, change: RequestChange) -> list[str]:
    options = " ".join(map(quoted, sbatch_options(change)))
    return [f"{lead} {options}", "To change the script, run: gpueff fix {script}"]
