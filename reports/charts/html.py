"""Renders HTML pages, saved or served. Each extends charts/templates/base.html."""

import base64
import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from gpueff import __version__
from gpueff.base import units
from gpueff.base.text import printable
from gpueff.reports.charts.pieces import pieces

if TYPE_CHECKING:
    import jinja2


def render_page(template: str, **context: object) -> str:
    """The page as one file. `template` is a path inside the `reports` package."""
    import jinja2

    environment = jinja2.Environment()
    configure(environment)
    return environment.get_template(template).render(context)


def configure(environment: "jinja2.Environment") -> None:
    """Sets what the templates rely on. Above all, every value is escaped."""
    import jinja2

    environment.loader = jinja2.FileSystemLoader(Path(__file__).parents[1])
    environment.autoescape = True
    environment.finalize = _harmless
    environment.undefined = jinja2.StrictUndefined
    environment.trim_blocks = environment.lstrip_blocks = environment.keep_trailing_newline = True
    environment.filters.update(printable=printable, pieces=pieces)
    environment.globals.update(
        units=units, version=__version__, served=False, content_policy=content_policy
    )


def content_policy(style: str, script: str) -> str:
    """A content security policy that allows only this style sheet and this script."""
    rules = ["default-src 'none'", "base-uri 'none'", "img-src data:", f"style-src {_hash(style)}"]
    if script:
        rules.append(f"script-src {_hash(script)}")
    return "; ".join(rules)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _harmless(value: object) -> object:
    """The value without control characters and direction marks, which would reorder a page."""
    if not isinstance(value, str) or hasattr(value, "__html__") or value.isprintable():
        return value
    return re.sub(r"[^\t\n\xa0]+", lambda part: printable(part[0]), value)
