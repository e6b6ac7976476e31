"""The page of a job, an array or a step."""

import time

from flask import Blueprint, abort, render_template, url_for

from gpueff.base.errors import UsageError
from gpueff.base.layout import shortened
from gpueff.model.run import Run
from gpueff.query.judged import Group
from gpueff.query.lookup import JobId, parse_job_id, parse_step
from gpueff.query.sources import Sources
from gpueff.reports.charts import svg
from gpueff.reports.charts.page import job_section, step_section
from gpueff.reports.job.status import status
from gpueff.reports.web.lists import asked_cluster
from gpueff.reports.web.source import current_source
from gpueff.settings.load import Settings

blueprint = Blueprint("job", __name__)

_QUICKEST_S, _SLOWEST_S = 2, 30  # Between refreshes, each of which asks Slurm's accounting.


@blueprint.get("/job/<job_id>")
def show(job_id: str) -> str:
    source, cluster = current_source(), asked_cluster()
    asked, step = _parsed(job_id)
    if step:
        runs = source.step_runs(asked, step, cluster)
        section = step_section(runs)
        links = {f"The whole job {asked}": url_for("job.show", job_id=asked, cluster=cluster)}
    else:
        group = source.job(asked, cluster)
        runs, links = group.runs, _links(group, asked, cluster)
        section = job_section(group, source.settings, source.mail_about)
    return render_template(
        "web/templates/job.html",
        title=section.title,
        sections=[section],
        links=links,
        cluster=cluster,
        refresh_s=_refresh_s(runs, source.settings),
        svg=svg,
    )


def _parsed(text: str) -> tuple[JobId, str | None]:
    try:
        return parse_job_id(text), parse_step(text)
    except UsageError:
        abort(404, f"'{shortened(text, 40)}' is not a job id such as 123, 123_4, 123+1 or 123.1.")


def _links(group: Group, asked: JobId, cluster: str | None) -> dict[str, str]:
    """The addresses of related pages that will open for this reader, by their text."""
    links, job = {}, group.runs[0].job
    if asked.part or asked.number != job.base_id:
        whole = f"The whole {'array' if job.is_array_task else 'job'} {job.base_id}"
        links[whole] = url_for("job.show", job_id=job.base_id, cluster=cluster)
    source = current_source()
    # On a closed site, a coordinator can see a job's comment, but not its workload's page.
    if job.user != source.user and Sources(source.settings).hides_others:
        return links
    for member in group.members:
        run = member.run
        is_own = run.job.user == source.user and run.is_recorded and run.job.end
        if (member.history or is_own) and (workload := member.workload):
            links[f"All runs of {shortened(workload.label, 40)}"] = url_for(
                "workload.show", key=workload.key, uid=run.job.uid, cluster=run.job.cluster
            )
            break
    return links


def _refresh_s(runs: list[Run], settings: Settings) -> int | None:
    """After how many seconds the page should be fetched again; None if it will not change."""
    if not any(_may_change(run, settings) for run in runs):
        return None
    return round(max(_QUICKEST_S, min(_SLOWEST_S, settings.recorder.live_interval_s)))


def _may_change(run: Run, settings: Settings) -> bool:
    if run.job.end is None:
        return True
    # The last records follow the job's end by a moment.
    is_awaited = not run.is_final if run.records else status(run, settings) == "not-recorded"
    return is_awaited and time.time() - run.job.end < settings.shipper.retry_s
