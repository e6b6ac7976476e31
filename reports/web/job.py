"""A job's page."""

from flask import Blueprint, abort

blueprint = Blueprint("job", __name__)


@blueprint.get("/job/<job_id>")
def show(job_id: str) -> str:
    abort(501)
