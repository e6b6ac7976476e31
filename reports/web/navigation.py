"""The bar above every page: its links, and the box for a job's id."""

import contextlib

from flask import Blueprint, abort, g, redirect, request, url_for
from werkzeug import Response

from gpueff.base.errors import GpueffError, UsageError
from gpueff.query.lookup import parse_job_id, parse_step
from gpueff.reports.web.source import current_source

blueprint = Blueprint("navigation", __name__)


def links() -> dict[str, str]:
    """The label of each page that this reader may see, by its endpoint."""
    found = {"my_jobs.show": "My jobs"}
    if "is_failing" in g:  # Asking would fail or hang once more.
        return found
    with contextlib.suppress(GpueffError, OSError):  # The page is of use without these links.
        if current_source().may_see_groups():
            found["report.groups"] = "Groups"
        if current_source().may_see_site():
            found["report.site"] = "Site"
    return found


@blueprint.get("/job")
def go() -> Response:
    typed = request.args.get("job", "").strip()
    try:
        job_id, step = parse_job_id(typed), parse_step(typed)
    except UsageError:
        abort(400, "That is not a job id. Type one such as 123, 123_4 or slurm-123.out.")
    return redirect(url_for("job.show", job_id=f"{job_id}.{step}" if step else str(job_id)))
