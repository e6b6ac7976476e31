"""The note that cli_filter.lua prints at submission, with the request that it is meant for.

Its file has a name, a tab and a value on each line. The filter only compares and prints them.
"""

import shlex

from gpueff.advice.findings import Finding, Verdict
from gpueff.advice.request import RequestChange
from gpueff.base.text import printable
from gpueff.model.history import History, RunBrief
from gpueff.reports.job.guidance import meaning, quoted
from gpueff.reports.job.phrases import described
from gpueff.reports.job.sbatch import sbatch_options
from gpueff.settings.load import Settings

_FORMAT = 1  # Sites keep old copies of the filter, which are silent on another format.


def submission_note(history: History, verdict: Verdict, settings: Settings) -> bytes | None:
    """The content of the note's file; None where no request could ignore the advice."""
    finding = next(filter(_is_about_request, verdict.findings), None)
    if history.workload.kind != "script" or not history.runs or finding is None:
        return None
    latest = history.runs[-1]
    fields = {
        "format": _FORMAT,
        "expires": round(latest.end + settings.advice.workload_days * 86400),
        "pause_s": round(settings.advice.submission_pause_s),
        "submitted": max(run.submit or 0 for run in history.runs),
        **_old_request(latest, finding.change or RequestChange()),
    }
    pairs = [*fields.items(), *(("line", line) for line in _lines(history, finding))]
    lines = (f"{name}\t{printable(str(value))}\n" for name, value in pairs if value is not None)
    return "".join(lines).encode()


def _is_about_request(finding: Finding) -> bool:
    return finding.action == "no-gpu" or bool(finding.change and sbatch_options(finding.change))


def _old_request(run: RunBrief, change: RequestChange) -> dict[str, object]:
    """What stays if the advice is ignored. CPUs and RAM count if it is about them."""
    old = run.request
    fields: dict[str, object] = {
        "partition": old.partition,
        "gpu_type": old.gpu_type,
        "gpus": old.shares or old.gpus,
        "nodes": old.nodes,
        "constraint": old.constraints,
        "new_partition": None if change.partition == old.partition else change.partition,
    }
    if change.gres or change.nodes:
        return fields
    if change.cpus_per_task or change.cpus_per_gpu:
        fields["cpus"] = old.cpus
    if change.ram_mib and old.ram_mib:
        fields["ram_mib"] = round(old.ram_mib)
    return fields


def _lines(history: History, finding: Finding) -> list[str]:
    name = history.workload.label
    runs = f"the last run of {name}" if len(history.runs) == 1 else f"recent runs of {name}"
    if finding.change is None:
        return [
            f"In {runs}, {meaning(finding.code)}.",
            f"If it needs no GPU, ask for none. More: gpueff workloads {shlex.quote(name)}",
        ]
    first = f"In {runs}, {meaning(finding.code)}."
    if finding.code == "too-large" and finding.gpu:
        first = f"For {runs}, a smaller GPU would do: {described(finding.gpu)}."
    options = " ".join(map(quoted, sbatch_options(finding.change)))
    return [first, f"Next time, use {options}", "To change the script, run: gpueff fix {script}"]
