"""A workload's page: its advice, what a change gave, and its runs over time."""

import contextlib
import math
import os
import re
import time

from flask import Blueprint, abort, render_template

from gpueff.base.units import DAY_S
from gpueff.model.codec import read_record
from gpueff.model.history import History
from gpueff.query.histories import own_history
from gpueff.query.sources import Sources
from gpueff.reports.charts.tones import tone
from gpueff.reports.job.before_after import latest_change
from gpueff.reports.job.workload_summary import summarized
from gpueff.reports.job.workloads import run_row
from gpueff.reports.web import lists
from gpueff.reports.web.runs_chart import runs_chart
from gpueff.reports.web.source import Source, current_source
from gpueff.spool.workloads import history_path, uids_with_histories

blueprint = Blueprint("workload", __name__)

# One sentence for every cause, so that a closed site does not tell which workloads exist.
_NOT_FOUND = "There is no such workload among those that you may see, or its runs are too old."


@blueprint.get("/workload/<key>")
def show(key: str) -> str:
    source = current_source()
    if not re.fullmatch(r"[0-9a-f]{12}", key):
        abort(404, _NOT_FOUND)
    days, cluster, uid = lists.asked_days(), lists.asked_cluster(), _owner(source, key)
    path = history_path(source.settings, uid, key)
    history = read_record(History, path) or own_history(uid, key)
    if history:
        cluster = history.cluster
    elif uid != source.uid and Sources(source.settings).hides_others:
        abort(404, _NOT_FOUND)
    usual_days = lists.usual_days(source.settings)
    age_days = (time.time() - history.runs[-1].end) / DAY_S if history and history.runs else 0
    days = days or (usual_days + math.ceil(age_days) if age_days > usual_days else usual_days)

    period = source.period(uid, days, cluster)
    found, _ = period.workloads(lambda workload: workload.key == key, most=1)
    if not found and period.failure and (history or uid == source.uid):
        raise period.failure
    if not found:
        abort(404, _NOT_FOUND)
    summary = summarized(found[0], source.settings, with_runs=True)
    change = latest_change(found[0].history, source.settings)
    return render_template(
        "web/templates/workload.html",
        workload=summary,
        owner=None if uid == source.uid else uid,
        days=days,
        day_choices=[
            each for each in lists.day_choices(source.settings, days) if each >= usual_days
        ],
        change=change,
        chart=runs_chart(summary.runs, change.after if change else []),
        page=lists.asked_page(summary.runs[::-1]),
        run_row=run_row,
        failure=period.failure,
        tone=tone,
    )


def _owner(source: Source, key: str) -> int:
    """The uid in the address; else whoever has that history within reach, or the reader."""
    if (uid := lists.asked_number("uid")) is not None:
        return uid
    uids = [source.uid]
    with contextlib.suppress(PermissionError):  # A closed site.
        uids += uids_with_histories(source.settings)
    found = (uid for uid in uids if os.access(history_path(source.settings, uid, key), os.R_OK))
    return next(found, source.uid)
