"""What a check says, and how that is printed."""

from dataclasses import dataclass
from typing import Literal

from gpueff.base.layout import paragraph
from gpueff.base.text import printable
from gpueff.base.units import counted

_INDENT = " " * 9
_LINES_SHOWN = 10


@dataclass(frozen=True)
class Diagnosis:
    level: Literal["ok", "warning", "FAULT"]
    cause: str
    cure: str = ""
    lines: tuple[str, ...] = ()  # Never wrapped: to be run or pasted, or a table.


def ok(text: str, *lines: str) -> Diagnosis:
    return Diagnosis("ok", text, "", lines)


def warning(cause: str, cure: str = "", *lines: str) -> Diagnosis:
    """What is only unwise, or not set up yet."""
    return Diagnosis("warning", cause, cure, lines)


def fault(cause: str, cure: str, *lines: str) -> Diagnosis:
    """What stops recording, is unsafe, or is a wrong setting."""
    return Diagnosis("FAULT", cause, cure, lines)


def first_few(lines: list[str]) -> list[str]:
    """The start of a long list, and how many more there are."""
    more = len(lines) - _LINES_SHOWN
    return [*lines[:_LINES_SHOWN], f"and {more} more"] if more > 0 else lines


def sentence(error: object) -> str:
    text = str(error)
    text = text if text.startswith(("/", "gpueff", "pyslurm")) else text[:1].upper() + text[1:]
    return text if text.endswith((".", "?")) else f"{text}."


def as_text(diagnosis: Diagnosis) -> str:
    lines = paragraph(diagnosis.cause, _INDENT, diagnosis.level.ljust(len(_INDENT)))
    lines += paragraph(diagnosis.cure, _INDENT)
    return "\n".join(lines + [f"{_INDENT}    {printable(line)}" for line in diagnosis.lines])


def tally(faults: int, warnings: int) -> str:
    rest = f"; {counted(warnings, 'warning')}." if warnings else "."
    return (counted(faults, "fault") if faults else "In working order") + rest
