"""A workload's page."""

from flask import Blueprint, abort

blueprint = Blueprint("workload", __name__)


@blueprint.get("/workload/<key>")
def show(key: str) -> str:
    abort(501)
