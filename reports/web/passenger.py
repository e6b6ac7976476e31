"""The pages under Open OnDemand, which has logged the user in, and runs this as that user.

Sites' copies of the app import `application` from here, so both names must stay.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import unquote

from gpueff.reports.web.app import create_app
from gpueff.reports.web.source import ClusterSource

if TYPE_CHECKING:
    from _typeshed.wsgi import StartResponse, WSGIEnvironment

_app = create_app(ClusterSource())


def application(environ: "WSGIEnvironment", start_response: "StartResponse") -> Iterable[bytes]:
    # Unlike other WSGI servers, Passenger leaves the path's escapes, as in /job/12%2B1.
    environ["PATH_INFO"] = unquote(environ["PATH_INFO"], "latin-1")
    return _app(environ, start_response)
