"""Turns every failure into a plain page.

A view raises what the commands raise, or calls `abort(404, "A sentence for the reader.")`.
"""

from typing import NamedTuple

from flask import Blueprint, Response, g, render_template, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from gpueff.base.errors import GpueffError, UsageError, cause_of
from gpueff.base.log import failure_facts, log
from gpueff.base.text import printable
from gpueff.settings.load import ConfigError
from gpueff.slurm.command import NoSlurmError, SlurmError

blueprint = Blueprint("errors", __name__)


class Failure(NamedTuple):
    status: int
    heading: str
    advice: str


_LATER = "Try again in a few minutes. If it stays so, tell your cluster's support."
_BAD_REQUEST = Failure(400, "gpueff did not understand that", "")
_NOT_FOUND = Failure(404, "Not found", "Check the address, or type a job's id in the box above.")
_SLURM_FAILED = Failure(503, "Slurm cannot be asked right now", _LATER)
WITHOUT_SLURM = (
    "Run `gpueff web` on a login node of your cluster. To try it here, run `gpueff web --demo`."
)
_NO_SLURM = Failure(503, "This computer has no Slurm", WITHOUT_SLURM)
_NO_DATA = Failure(503, "The recorded jobs cannot be read right now", _LATER)
_NO_CONFIG = Failure(503, "gpueff is not set up correctly", "Show this to your cluster's support.")
_BUG = Failure(500, "This page failed", "Show this page's address to your cluster's support.")


@blueprint.app_errorhandler(Exception)
def failed(error: Exception) -> Response:
    failure = _failure(error)
    if failure is _BUG:
        log("error", "page failed", path=request.path, **failure_facts(error))
        return _page(failure, "That is a fault in gpueff. Your jobs are not affected.")
    return _page(failure, _sentence(cause_of(error)))


def _failure(error: Exception) -> Failure:
    if isinstance(error, UsageError):
        return _BAD_REQUEST
    if isinstance(error, SlurmError):
        return _NO_SLURM if isinstance(error, NoSlurmError) else _SLURM_FAILED
    if isinstance(error, ConfigError):
        return _NO_CONFIG
    if type(error) is GpueffError:  # As in "there is no job 7".
        return _NOT_FOUND
    return _NO_DATA if isinstance(error, GpueffError | OSError) else _BUG


@blueprint.app_errorhandler(HTTPException)
def refused(error: HTTPException) -> Response:
    status = error.code or 500
    if isinstance(error, MethodNotAllowed):
        response = _page(Failure(status, "Not allowed", ""), "These pages can only be read.")
        response.allow.update(error.valid_methods or ())
        return response
    known = {400: _BAD_REQUEST, 404: _NOT_FOUND, 503: _NO_DATA}
    is_stock = error.description == type(error).description
    cause = "There is no such page." if status == 404 and is_stock else error.description
    return _page(known.get(status, Failure(status, error.name, "")), cause or "")


def _page(failure: Failure, cause: str) -> Response:
    if failure.status >= 500:
        g.is_failing = True
    page = render_template("web/templates/error.html", failure=failure, cause=printable(cause))
    return Response(page, failure.status, mimetype="text/html")


def _sentence(message: str) -> str:
    """A command's error line as a sentence."""
    return f"{message[:1].upper()}{message[1:].removesuffix('.')}."
