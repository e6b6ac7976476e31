"""Turns every failure into a plain page.

A view raises what the commands raise, or calls `abort(404, "A sentence for the reader.")`.
"""

from flask import Blueprint, render_template
from werkzeug.exceptions import HTTPException

from gpueff.base.errors import GpueffError, UsageError

blueprint = Blueprint("errors", __name__)


@blueprint.app_errorhandler(GpueffError)
def expected(error: GpueffError) -> tuple[str, int]:
    status = 404 if type(error) is GpueffError else 400 if isinstance(error, UsageError) else 503
    return render_template("web/templates/error.html", heading="Error", cause=str(error)), status


@blueprint.app_errorhandler(HTTPException)
def refused(error: HTTPException) -> tuple[str, int]:
    page = render_template("web/templates/error.html", heading=error.name, cause=error.description)
    return page, error.code or 500
