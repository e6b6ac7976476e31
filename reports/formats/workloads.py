"""Shows workloads in the format that was asked for."""

import sys
from collections.abc import Iterable

from gpueff.base.layout import for_stream
from gpueff.query.workloads import JudgedWorkload
from gpueff.reports.formats.output import Output
from gpueff.reports.job.workload_data import write_workloads_csv, write_workloads_json
from gpueff.reports.job.workload_summary import most_wasteful_first, summarized
from gpueff.reports.job.workloads import workload_list, workload_report
from gpueff.settings.load import Settings


def show_workloads(
    found: Iterable[JudgedWorkload],
    settings: Settings,
    output: Output,
    reader: str,
    width: int,
    with_runs: bool,
) -> bool:
    """Whether there were any. It prints them, the most wasteful first."""
    workloads = most_wasteful_first(summarized(each, settings, with_runs) for each in found)
    if with_runs and not workloads:
        return False
    if output.json:
        write_workloads_json(workloads, sys.stdout)
    elif output.csv:
        write_workloads_csv(workloads, sys.stdout)
    elif with_runs:
        reports = (workload_report(each, width) for each in workloads)
        print(for_stream("\n\n\n".join(reports), sys.stdout))
    elif workloads:
        print(for_stream(workload_list(workloads, reader, width), sys.stdout))
    return bool(workloads)
