"""Renders the self-contained HTML pages, which extend charts/templates/base.html."""

from pathlib import Path

from gpueff import __version__
from gpueff.base import units
from gpueff.base.text import printable


def render_page(template: str, **context: object) -> str:
    """The page, with every value escaped. `template` is a path inside the `reports` package."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["printable"] = printable
    return environment.get_template(template).render(context, units=units, version=__version__)
