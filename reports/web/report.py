"""The pages of a group and of the site."""

from flask import Blueprint, abort

blueprint = Blueprint("report", __name__)


@blueprint.get("/group/<account>")
def group(account: str) -> str:
    abort(501)


@blueprint.get("/groups")
def groups() -> str:
    abort(501)


@blueprint.get("/site")
def site() -> str:
    abort(501)
