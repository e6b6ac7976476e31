"""Runs as JSON and as CSV. Released keys and columns stay for ever; docs/output.md lists them."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple, TextIO

from gpueff.advice.findings import Verdict
from gpueff.advice.judge import judge
from gpueff.base.spreadsheet import write_csv
from gpueff.inventory.hours import gpu_hours
from gpueff.inventory.model import Inventory
from gpueff.inventory.prices import run_cost
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.query.absence import UnrecordedRun
from gpueff.query.judged import Group, Judged
from gpueff.reports.job import peaks
from gpueff.reports.job.array import task_states, totals
from gpueff.reports.job.guidance import condition_text, quoted, worded
from gpueff.reports.job.measures import device_figure
from gpueff.reports.job.status import no_figures_reason, status
from gpueff.reports.job.steps import steps_data
from gpueff.settings.load import Settings

SCHEMA = 1
_MOST_INDENTED = 100  # Indenting is done in Python, too slowly for thousands of runs.
_JOB_KEYS = (
    *("cluster", "job_id", "job_id_raw", "user", "name", "account", "partition", "qos"),
    *("state", "start", "end", "elapsed_s"),
)
_FIGURE_KEYS = (
    *("gpu_count", "gpu_name", "util_pct", "coverage_pct", "mem_peak_mib", "mem_total_mib"),
    "energy_wh",
)
CSV_COLUMNS = (
    *_JOB_KEYS,
    "status",
    *_FIGURE_KEYS,
    *("not_measured", "cpu_efficiency_pct", "ram_efficiency_pct", "cost", "currency", "co2_kg"),
    *("wasted_gpu_hours", "partial", "voided", "findings", "sbatch", "freeable_gpu_hours"),
    "workload",
    *peaks.KEYS,
)
Entry = dict[str, Any]


class JobData(NamedTuple):
    """A job's entries as JSON, which takes a fraction of the memory of its runs."""

    runs: list[str]
    arrays: list[str]


def job_data(group: Group, settings: Settings, with_detail: bool) -> JobData:
    """The job's entries. CSV has no use for the detail."""
    runs = (
        _run(member, group, settings) | (_detail(member, settings) if with_detail else {})
        for member in group.members
    )
    arrays = [_array(group, group.array_verdict)] if group.array_verdict else []
    return JobData(list(map(json.dumps, runs)), list(map(json.dumps, arrays)))


def write_json(
    groups: list[Group], settings: Settings, stream: TextIO, more: Entry | None = None
) -> None:
    write_jobs_json([job_data(group, settings, with_detail=True) for group in groups], stream, more)


def write_jobs_json(jobs: list[JobData], stream: TextIO, more: Entry | None = None) -> None:
    runs = [entry for job in jobs for entry in job.runs]
    arrays = [json.loads(entry) for job in jobs for entry in job.arrays]
    head = {"schema": SCHEMA, **(more or {})}
    if len(runs) < _MOST_INDENTED:
        content = {**head, "runs": list(map(json.loads, runs)), "arrays": arrays}
        stream.write(json.dumps(content, indent=2) + "\n")
        return
    stream.write(f'{json.dumps(head).removesuffix("}")}, "runs": [{runs[0]}')
    stream.writelines(f", {entry}" for entry in runs[1:])
    stream.write(f'], "arrays": {json.dumps(arrays)}}}\n')


def write_runs_csv(groups: list[Group], settings: Settings, stream: TextIO) -> None:
    write_jobs_csv((job_data(group, settings, with_detail=False) for group in groups), stream)


def write_jobs_csv(jobs: Iterable[JobData], stream: TextIO) -> None:
    write_csv(stream, CSV_COLUMNS, (_flat(json.loads(entry)) for job in jobs for entry in job.runs))


def _flat(entry: Entry) -> Entry:
    return {**flat_findings(entry), "partial": int(entry["partial"])}


def flat_findings(entry: Entry) -> Entry:
    """The entry with its findings as two cells: their codes, and their options."""
    findings = entry["findings"]
    options = [quoted(option) for finding in findings for option in finding["sbatch"]]
    return {
        **entry,
        "findings": " ".join(finding["code"] for finding in findings),
        # With its leading dash, an option would be a formula.
        "sbatch": " ".join(["sbatch", *options]) if options else None,
    }


def _run(member: Judged, group: Group, settings: Settings) -> Entry:
    run, job = member.run, member.run.job
    cost, word = run_cost(run, settings, group.inventory), status(run, settings)
    wasted = 0.0 if member.voided is not None else member.verdict.wasted_gpu_hours
    ended, in_array = job.end is not None, group.array_verdict is not None
    # Outside Slurm there are no ids, and a log may have no dates.
    unknown = ("cluster", "job_id", "job_id_raw", *(() if job.start else ("start", "end")))
    entry = {
        **{key: getattr(job, key) for key in _JOB_KEYS},
        **dict.fromkeys(() if run.source.is_slurm_job else unknown),
        "status": word,
        **{key: getattr(run.figures, key) for key in _FIGURE_KEYS},
        "coverage_pct": run.figures.coverage_pct if word.endswith("recorded") else None,
        "not_measured": run.figures.not_measured if word == "recorded" else None,
        "cpu_efficiency_pct": job.cpu_efficiency_pct if ended else None,
        "ram_efficiency_pct": job.ram_efficiency_pct if ended else None,
        "cost": cost.money,
        "currency": None if cost.money is None else cost.currency,
        "co2_kg": cost.co2_kg,
        "wasted_gpu_hours": None if in_array else _waste(wasted, [run], group),
        "freeable_gpu_hours": None if in_array else _freeable(member.verdict, member.voided),
        "partial": run.source.is_partial,
        "voided": member.voided,
        "findings": findings_data(_listed_verdict(member, group, settings)),
        "workload": workload.key if (workload := member.workload) else None,
        **peaks.peak_data(run),
    }
    return rounded(entry)


def _listed_verdict(member: Judged, group: Group, settings: Settings) -> Verdict:
    """The run's verdict. One whose record never came has the finding that the site report shows."""
    if isinstance(member.run, UnrecordedRun) and member.run.is_counted:
        return judge(member.run, group.inventory or Inventory(), settings)
    return member.verdict


def _waste(hours: float, runs: list[Run], group: Group) -> float | None:
    """The hours, with None in place of 0 where the idle hours are unknown."""
    inventory = group.inventory or Inventory()
    known = hours or any(gpu_hours(run, inventory).idle is not None for run in runs)
    return hours if known else None


def _freeable(verdict: Verdict, voided: str | None = None) -> float | None:
    """The card-hours that the advice would give back; None where nothing was judged."""
    if not verdict.thresholds or verdict.main_code == "too-little-data":
        return None
    return verdict.freeable_gpu_hours if voided is None else 0.0


def _estimates(verdict: Verdict) -> list[Entry]:
    return [
        {
            "gpu": e.gpu.card,
            "slice": e.gpu.profile,
            "slowdown": round(e.slowdown, 4),
            "fits": e.fits,
        }
        for e in verdict.estimates
    ]


def _detail(member: Judged, settings: Settings) -> Entry:
    run = member.run
    unrecorded = Source.SLURM.value if run.job.peaks else None
    return {
        "source": run.source.value if run.is_recorded else unrecorded,
        "why_no_figures": no_figures_reason(run, settings),
        "interactive": member.verdict.interactive,
        "nodes": run.job.nodes,
        "missing_nodes": run.missing_nodes if run.records else [],
        "timeline_util_pct": run.timeline if any(pct is not None for pct in run.timeline) else None,
        "gpus": [_gpu(gpu) for gpu in run.gpus],
        "steps": steps_data(run),
        "estimates": _estimates(member.verdict),
    }


def _gpu(gpu: HeldGpu) -> Entry:
    device, usage = gpu.device, gpu.usage
    whole_device = ("sm_pct", "tensor_pct", "dram_pct")
    entry = {
        "node": gpu.node or None,
        "uuid": device.uuid,
        "name": device.name,
        "index": device.index,
        "util_pct": usage.util_pct,
        "mem_peak_mib": usage.mem_peak_mib,
        "mem_total_mib": device.mem_total_mib,
        "covered_s": usage.covered_s,
        "energy_wh": usage.energy_wh,
        "power_mean_w": usage.power_mean_w,
        "power_limit_w": device.power_limit_w,
        "temperature_peak_c": gpu.record.temperature_peak_c,
        **{key: device_figure(gpu, key) for key in whole_device},
        "shared": gpu.shared,
        "method": gpu.record.method,
        "not_measured": gpu.not_measured,
    }
    return rounded(entry)


def _array(group: Group, verdict: Verdict) -> Entry:
    runs, whole = group.runs, totals(group.runs)
    entry = {
        "cluster": runs[0].job.cluster,
        "job_id": str(runs[0].job.base_id),
        "tasks": sum(task_states(runs).values()),
        "util_pct": whole.util_pct,
        "mem_peak_mib": whole.mem_peak_mib,
        "wasted_gpu_hours": _waste(verdict.wasted_gpu_hours, runs, group),
        "freeable_gpu_hours": _freeable(verdict),
        "findings": findings_data(verdict),
        "estimates": _estimates(verdict),
    }
    return rounded(entry)


def findings_data(verdict: Verdict) -> list[Entry]:
    return [
        {
            "code": finding.code,
            "text": f"{condition_text(verdict)} {words.text}".lstrip(),
            "sbatch": words.sbatch,
            "evidence": rounded(dict(finding.evidence)),
        }
        for finding, words in zip(verdict.findings, worded(verdict), strict=True)
    ]


def rounded(entry: Entry) -> Entry:
    return {
        key: round(value, 2 if key.endswith("_pct") else 4) if type(value) is float else value
        for key, value in entry.items()
    }
