"""Tells the browser to run, fetch, keep and pass on as little as it can."""

from flask import Blueprint, Response, g

from gpueff.reports.charts import html

blueprint = Blueprint("headers", __name__)

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def content_policy(style: str, script: str) -> str:
    """The policy of the page that is being rendered. It is kept for the response's header."""
    policy = f"{html.content_policy(style, script)}; connect-src 'self'; form-action 'self'"
    g.content_policy = policy
    return policy


@blueprint.after_app_request
def protect(response: Response) -> Response:
    response.headers.update(HEADERS)
    if "content_policy" in g:
        response.headers["Content-Security-Policy"] = f"{g.content_policy}; frame-ancestors 'none'"
    return response
