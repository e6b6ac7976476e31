"""A verdict as lines to read and to paste."""

import re

from gpueff.advice.findings import Verdict
from gpueff.base.layout import paragraph
from gpueff.base.text import printable


def quoted(option: str) -> str:
    """The option as it is typed in a shell or on an #SBATCH line."""
    name, _, value = printable(option).partition("=")
    if re.fullmatch(r"[\w.:,+-]+", value):
        return f"{name}={value}"
    escaped = re.sub(r'["$`\\]', r"\\\g<0>", value)
    return f'{name}="{escaped}"'


def advice_lines(verdict: Verdict) -> list[str]:
    """To stand beneath the run's figures."""
    lines: list[str] = []
    for finding in verdict.findings:
        lines += [""] if lines else paragraph(verdict.condition or "")
        text = finding.brief or finding.text
        options = [quoted(option) for option in finding.sbatch]
        if not options:
            lines += paragraph(text)
        elif verdict.interactive:
            lines += paragraph(f"{text} Next time, start the session with:")
            lines.append("    " + " ".join(options))
        else:
            lines += paragraph(f"{text} Next time:")
            # At the margin, because sbatch ignores a pasted line that is indented.
            lines += [f"#SBATCH {option}" for option in options]
    return lines


def no_advice(util_pct: float | None) -> list[str]:
    return [] if util_pct is None else ["No advice: gpueff found no waste to point out."]
