"""Keeps the other users of a login node, and other sites in the browser, out of `gpueff web`."""

import hmac
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlencode

from werkzeug import Request, Response
from werkzeug.utils import redirect

from gpueff.base.proc import socket_uid
from gpueff.reports.web.headers import HEADERS
from gpueff.reports.web.server import ADDRESS

WsgiApp = Callable[[dict[str, Any], Any], Iterable[bytes]]

# Any port, as a tunnel may start at another. A foreign name can be made to resolve to 127.0.0.1.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?", re.ASCII | re.IGNORECASE)
_WRONG_HOST = "gpueff answers only at 127.0.0.1 and localhost. Open the link that it printed.\n"
_NO_SECRET = (
    "These pages are private. Open the whole link that `gpueff web` printed.\n"
    "The link is a new one each time that you start it.\n"
)


def gated(app: WsgiApp, secret: str) -> WsgiApp:
    """The app, for requests that have the secret as ?token=, or the cookie which that sets."""

    def answer(request: Request) -> Response:
        if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
            return Response(_WRONG_HOST, 403, HEADERS)
        # A browser shares cookies among a host's ports, and a user may run two of these.
        name, cookie = f"gpueff-{request.environ['SERVER_PORT']}", _cookie(secret, request)
        has_token = _matches(request.args.get("token", ""), secret)
        has_cookie = any(_matches(each, cookie) for each in request.cookies.getlist(name))
        if not (has_token or has_cookie):
            return Response(_NO_SECRET, 403, HEADERS)
        response = _without_token(app, request)
        if has_token:
            # Strict would withhold it after a click on the link in a web terminal.
            response.set_cookie(name, cookie, httponly=True, samesite="Lax")
        return response

    return lambda environ, start_response: answer(Request(environ))(environ, start_response)


def _cookie(secret: str, request: Request) -> str:
    """The cookie for the account that the connection comes from: a browser's, or an ssh tunnel's.

    The browser also sends it to other people's servers on 127.0.0.1, so it must be of no use to
    them. It hides the secret, and differs for their account. Where the system names no account,
    as for a browser outside a virtual machine, that counts as one more.
    """
    client = request.remote_addr or ADDRESS, int(request.environ.get("REMOTE_PORT", 0))
    uid = socket_uid(client, (ADDRESS, int(request.environ["SERVER_PORT"])))
    return hmac.new(secret.encode(), str(uid).encode(), "sha256").hexdigest()


def _matches(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _without_token(app: WsgiApp, request: Request) -> Response:
    """The app's answer. A browser is first sent to an address that is safe to show and share."""
    if "token" not in request.args:
        return Response.from_app(app, request.environ)
    query = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
    environ = {**request.environ, "QUERY_STRING": query}
    if "text/html" not in request.headers.get("Accept", ""):  # curl keeps no cookies.
        return Response.from_app(app, environ)
    response = redirect(Request(environ).url, 303)
    response.headers.update(HEADERS)
    return response
