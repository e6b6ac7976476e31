"""The reader's jobs."""

from flask import Blueprint, abort

blueprint = Blueprint("my_jobs", __name__)


@blueprint.get("/")
def show() -> str:
    abort(501)
