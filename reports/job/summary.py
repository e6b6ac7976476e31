"""The lines that end a job's own output. TaskEpilog runs this as the user, on local files alone.

It has fewer facts than the full report. Only the SPANK plugin learns the exit status. The RAM used
is unknown, so no job is moved to less of it, and so is --constraint. Before Slurm 23.02 the time
limit is unknown too, and no longer one can be worked out.
"""

from collections.abc import Mapping, Sequence

from gpueff.advice.findings import Verdict
from gpueff.base.layout import blocks, paragraph
from gpueff.base.proc import job_cpu_s
from gpueff.model.codec import read_record
from gpueff.model.history import History
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.model.workload import Workload
from gpueff.reports.job import measures
from gpueff.reports.job.guidance import advice_lines
from gpueff.reports.job.headline import headline, measurement_caveats
from gpueff.reports.job.job_output import ends_out_of_memory, ends_with_error, holds_data
from gpueff.reports.job.parts import Figure, figure_lines
from gpueff.settings.load import Settings
from gpueff.slurm.batch_script import is_wrapped
from gpueff.slurm.job_environment import job_from, job_id_from, node_name, number, was_given_gpus
from gpueff.spool.local import NodeDirectory

_STARTING_S = 5
_SUBMITIT_LOGS = ("_0_log.out", "_0_log.err")  # Its users have no script to put options in.
_RULE = "--- GPU use, measured by gpueff ".ljust(72, "-")


def summary(
    settings: Settings,
    local_dir: str,
    environ: Mapping[str, str],
    interactive: bool,
    now: float,
    output: str = "",
    exit_status: int | None = None,
) -> str | None:
    """The text, if one is due. `output` is the path of the file that it would end."""
    job_id_raw = number(environ, "SLURM_JOB_ID")
    if not settings.summary.enabled or not job_id_raw or holds_data(output):
        return None
    directory = NodeDirectory(local_dir, node_name(environ))
    record = directory.snapshot(job_id_raw)
    if record is None:
        job_id = job_id_from(environ, job_id_raw)
        return _without_readings(job_id) if was_given_gpus(environ, settings) else None
    record.out_of_memory = ends_out_of_memory(output, record)
    if record.out_of_memory:
        directory.set_mark(job_id_raw)  # For the full report.
    # A snapshot lags by a poll. Beyond that the recorder has stopped, and the rest is uncovered.
    unread_s = max(0.0, now - record.end)
    if unread_s > 2 * settings.recorder.interval_s + 1:
        unread_s = 0.0
    job = job_from(environ, record, now - unread_s)
    job.batch = not interactive
    several_nodes = (number(environ, "SLURM_JOB_NUM_NODES") or 1) > 1
    is_one_node = several_nodes or "SLURM_HET_SIZE" in environ
    run = Run(job, [record], Source.ONE_NODE if is_one_node else Source.RECORDS)
    if is_one_node or (job.is_array_task and not record.out_of_memory):
        return _short_report(run, Verdict())

    # The job waits for these imports, so those that get no advice skip them.
    from gpueff.advice.judge import judge
    from gpueff.inventory.published import load_inventory

    # CPU time is up to now, and would make a short job's CPUs look busier than they were.
    if job.elapsed_s and (cpu_s := job_cpu_s(job_id_raw)) is not None:
        job.cpu_time_s = cpu_s * job.elapsed_s / (job.elapsed_s + unread_s)
    job.exit_status, job.error_in_output = exit_status, ends_with_error(output)
    job.command_line_options = ["wrap"] if is_wrapped(node_name(environ), job_id_raw) else []
    inventory = load_inventory(settings, job.cluster, directory.inventory_path)
    history = read_record(History, directory.history_path(job_id_raw))
    if history is None or history.uid != job.uid:
        if output.endswith(_SUBMITIT_LOGS):
            job.workload = Workload("", job.name or "submitit", "submitit")
        return _short_report(run, judge(run, inventory, settings, unread_s))

    from gpueff.reports.job.change import judge_ending_run

    job.workload = history.workload
    return _short_report(run, *judge_ending_run(run, history, inventory, settings, unread_s))


def _short_report(run: Run, verdict: Verdict, change: Sequence[str] = ()) -> str:
    job = run.job
    # A recorder that is still starting has no readings, and may say that NVML has not answered.
    starting = not run.records[0].problem or (job.elapsed_s or 0) < _STARTING_S
    records = [gpu.record for gpu in run.gpus]
    was_read = any(r.method or r.unmeasured or r.stray_work_s or r.missed_work_s for r in records)
    if starting and not was_read and not run.records[0].out_of_memory:
        return _without_readings(job.job_id)
    node, pointer = None, f"Full report: gpueff {job.job_id}"
    if run.source.is_partial:
        node = run.records[0].node
        pointer = f"That is one node. For the whole job, with advice: gpueff {job.job_id}"
    if job.is_array_task:
        whole = f"For the whole array, with advice: gpueff {job.base_id}"
        pointer = f"Full report: gpueff {job.job_id}. {whole}"
    figures = [
        _RULE,
        *paragraph(headline(run, node)),
        *figure_lines(measures.efficiency_figures(run) + measures.memory_figures(run)),
        *measures.per_gpu_lines(run),
        *paragraph(" ".join(measurement_caveats(run))),
    ]
    if not (verdict.findings or change):
        return blocks(figures + paragraph(pointer))
    # On a slice without utilization, what the change gave is the answer.
    is_answered = change and verdict.main_code == "too-little-data"
    advice = [] if is_answered else advice_lines(verdict, job.workload)
    return blocks(figures, change, advice, paragraph(pointer))


def _without_readings(job_id: str) -> str:
    reason = measures.not_measured("no reading had arrived when the job ended")
    lines = [_RULE, *figure_lines([Figure("GPU Efficiency", reason)])]
    return "\n".join([*lines, f"Full report: gpueff {job_id}"])
