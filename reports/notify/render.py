"""Renders a mail's one template twice, as text and as HTML. A site's templates come first."""

import os
import time
from pathlib import Path

import jinja2
from markupsafe import Markup

from gpueff.base import units
from gpueff.base.errors import GpueffError
from gpueff.base.layout import paragraph, shortened
from gpueff.base.text import printable
from gpueff.reports.notify.message import Letter
from gpueff.settings.load import Settings

_NAME_WIDTH = 40


def job_name(name: str | None) -> str:
    return shortened(name or "unnamed", _NAME_WIDTH)


def gpu_time(hours: float) -> str:
    if hours >= 1 or hours <= 0:
        return units.counted(round(hours, 1 if hours < 10 else 0), "GPU-hour")
    if hours * 60 >= 1.5:
        return units.counted(round(hours * 60), "GPU-minute")
    return units.counted(max(1, round(hours * 3600)), "GPU-second")


@jinja2.pass_eval_context
def _link(context: jinja2.nodes.EvalContext, url: str) -> str:
    """A link in HTML, and the address in text. No macro, since a site may have its own of those."""
    return Markup('<a href="{0}">{0}</a>').format(url) if context.autoescape else url


_FILTERS = {
    "link": _link,
    "gpu_time": gpu_time,
    "counted": units.counted,
    "percent": units.percent,
    "duration": units.rough_time,
    "number": "{:,}".format,
    "directive": "#SBATCH {}".format,
    "day": lambda at: time.strftime("%-d %b", time.localtime(at)),
    "moment": lambda at: time.strftime("%H:%M %Z on %-d %b", time.localtime(at)),
    "wrapped": lambda text: "\n".join(paragraph(" ".join(text.split()))),
}


class Templates:
    def __init__(self, settings: Settings) -> None:
        own = settings.mail.templates_dir
        if own and not os.path.isdir(own):
            raise GpueffError(f"[mail] templates_dir {own} is not a directory")
        folders = [*filter(None, [own]), str(Path(__file__).with_name("templates"))]
        text = jinja2.Environment(
            loader=jinja2.FileSystemLoader(folders, encoding="utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        text.filters.update(_FILTERS)
        self._environments = {"text": text, "html": text.overlay(autoescape=True)}

    def letter(self, kind: str, user: str, context: dict[str, object]) -> Letter:
        """The mail of that kind. The context may hold `trial_note` and `can_snooze`."""
        values = {"user": printable(user), "trial_note": "", "can_snooze": False, **context}
        try:
            subject, text = self._render("text", kind, values)
            return Letter(subject, text, self._render("html", kind, values)[1])
        except Exception as error:  # A site's template can raise anything.
            place = f"the mail template for {kind}"
            if isinstance(error, jinja2.TemplateSyntaxError):
                place = f"line {error.lineno} of the mail template {error.filename}"
            raise GpueffError(f"{place} is broken: {error}") from None

    def _render(self, form: str, kind: str, values: dict[str, object]) -> tuple[str, str]:
        template = self._environments[form].get_template
        values = {**values, "style": template(f"{form}.jinja").module}
        body = template(f"{kind}.jinja").make_module(values)
        if not hasattr(body, "subject"):
            raise ValueError("it does not set `subject`")
        # Apart from the digest, so that a site's own template cannot hide a copy from its user.
        note = template("copy-note.jinja").render(values) if values.get("copies") else ""
        whole = Markup(f"{body}{note}")
        frame = template("mail.jinja").render(values, subject=body.subject, body=whole)
        return " ".join(body.subject.split()), frame
