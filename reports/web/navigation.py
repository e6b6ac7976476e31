"""The bar above every page: its links, and the box for a job's id."""

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response

from gpueff.query.lookup import parse_job_id
from gpueff.reports.web.source import current_source

blueprint = Blueprint("navigation", __name__)


def links() -> dict[str, str]:
    """The label of each page that this reader may see, by its endpoint."""
    found = {"my_jobs.show": "My jobs"}
    if current_source().may_see_groups():
        found["report.groups"] = "Groups"
    if current_source().may_see_site():
        found["report.site"] = "Site"
    return found


@blueprint.get("/job")
def go() -> Response:
    typed = request.args.get("job", "").strip()
    parse_job_id(typed)
    return redirect(url_for("job.show", job_id=typed))
