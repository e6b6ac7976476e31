"""Workloads as JSON and as CSV. docs/output.md lists the keys."""

import json
from typing import TextIO

from gpueff.base.spreadsheet import write_csv
from gpueff.reports.job.data import (
    SCHEMA,
    Entry,
    findings_data,
    flat_findings,
    rounded,
)
from gpueff.reports.job.workload_summary import WorkloadSummary

CSV_COLUMNS = (
    *("workload", "name", "kind", "cluster", "user", "job_ids", "counted_runs", "util_pct"),
    *("mem_peak_mib", "wasted_gpu_hours", "advice_withdrawn", "findings", "sbatch"),
)
_RUN_KEYS = ("job_id", "start", "state", "elapsed_s", "gpu", "util_pct", "mem_peak_mib")


def write_workloads_json(workloads: list[WorkloadSummary], stream: TextIO) -> None:
    content = {"schema": SCHEMA, "workloads": list(map(_entry, workloads))}
    stream.write(json.dumps(content, indent=2) + "\n")


def write_workloads_csv(workloads: list[WorkloadSummary], stream: TextIO) -> None:
    write_csv(stream, CSV_COLUMNS, (_flat(_entry(each)) for each in workloads))


def _flat(entry: Entry) -> Entry:
    return flat_findings(entry) | {
        "job_ids": " ".join(entry["job_ids"]),
        "advice_withdrawn": int(entry["advice_withdrawn"]),
    }


def _entry(each: WorkloadSummary) -> Entry:
    entry = {
        "workload": each.workload.key,
        "name": each.workload.label,
        "kind": each.workload.kind,
        "cluster": each.cluster,
        "user": each.user,
        "job_ids": each.job_ids,
        "counted_runs": each.counted_runs,
        "util_pct": each.util_pct,
        "trend_util_pct": [None if pct is None else round(pct, 2) for pct in each.trend],
        "mem_peak_mib": each.mem_peak_mib,
        "wasted_gpu_hours": each.wasted_gpu_hours,
        "advice_withdrawn": each.verdict.withdrawn is not None,
        "findings": findings_data(each.verdict),
    }
    if each.runs:
        entry["runs"] = [rounded({k: getattr(run, k) for k in _RUN_KEYS}) for run in each.runs]
    return rounded(entry)
