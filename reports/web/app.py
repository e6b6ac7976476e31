"""Puts the pages together as one WSGI app."""

from flask import Flask, g

from gpueff.reports.charts.html import configure
from gpueff.reports.web import errors, headers, job, my_jobs, navigation, report, workload
from gpueff.reports.web.source import Source


def create_app(source: Source) -> Flask:
    """The app. Views name a template by its path in `reports`: "web/templates/error.html"."""
    app = Flask(__name__, static_folder=None)
    configure(app.jinja_env)
    app.jinja_env.globals.update(
        served=True,
        banner=source.banner,
        navigation=navigation.links,
        content_policy=headers.content_policy,
    )
    for module in (errors, headers, navigation, my_jobs, job, workload, report):
        app.register_blueprint(module.blueprint)

    @app.before_request
    def open_source() -> None:
        g.source = source.for_request()

    return app
