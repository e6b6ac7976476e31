"""A verdict as lines to read and to paste."""

import re
from dataclasses import dataclass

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


@dataclass
class Worded:
    """A finding in words."""

    code: str
    text: str
    brief: str
    sbatch: list[str]


def worded(verdict: Verdict) -> list[Worded]:
    return [Worded(f.code, f.text, f.brief or f.text, f.sbatch) for f in verdict.findings]


def condition_text(verdict: Verdict) -> str:
    return verdict.condition or ""


def pasted_lines(verdict: Verdict) -> list[str]:
    return [line for line in advice_lines(verdict) if line.startswith(("#", " "))]


def meaning(code: str) -> str:
    return _MEANINGS.get(code, "")


_MEANINGS = {
    "too-little-data": "too short, or too little measured, to judge",
    "gpu-fault": "a GPU was throttled or lost",
    "unused": "no GPU was used",
    "waiting": "GPUs possibly waited for each other",
    "some-unused": "some GPUs were not used",
    "idle-start": "long idle before the work",
    "idle-tail": "long idle after the work",
    "input-bound": "the GPU waited for its CPUs",
    "preallocated": "a framework reserved the memory",
    "too-large": "a smaller GPU would do",
    "low-use": "low use, and no smaller GPU to advise",
}
