"""What a report says, before it is laid out. The terminal and the pages show the same parts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpueff.base.layout import flow, paragraph
from gpueff.model.run import Run

_LABEL_WIDTH = len("GPU Efficiency: ")
_SECOND_COLUMN = 40


class Figure(NamedTuple):
    label: str
    text: str
    sparkline: str = ""  # For the terminal; a page has charts.
    beside: tuple[str, str] | None = None  # A second label and text, for the same line.


class Passage(NamedTuple):
    """Paragraphs that belong together, and the lines to paste after them."""

    paragraphs: Sequence[str]
    paste: Sequence[str] = ()
    title: str = ""  # For a page. A passage without one goes on from the one before.
    command: str = ""  # One that a paragraph names, for a page to offer for copying.
    link: str = ""  # An address in a paragraph, which an admin gave.


@dataclass
class Report:
    """On a run, a step or a whole array."""

    heading: dict[str, str]  # The first field names the job.
    headline: str
    figures: list[Figure] = field(default_factory=list)
    notes: str = ""  # What a reader must know before trusting the figures.
    closing: list[Passage] = field(default_factory=list)
    run: Run | None = None  # Whose GPUs and steps are listed.


def heading_lines(heading: dict[str, str]) -> list[str]:
    """The fields side by side. An array's tasks can be in many states, and get their own lines."""
    lines = flow(f"{label}: {text}" for label, text in heading.items() if label != "Tasks")
    return lines + (paragraph(f"Tasks: {heading['Tasks']}", "  ", "") if "Tasks" in heading else [])


def figure_lines(figures: Iterable[Figure]) -> list[str]:
    lines = []
    for label, text, sparkline, beside in figures:
        lines += paragraph(text, " " * _LABEL_WIDTH, f"{label}: ".ljust(_LABEL_WIDTH))
        if second := ": ".join(beside) if beside else sparkline:
            lines[-1] = f"{lines[-1]} ".ljust(_SECOND_COLUMN) + second
    return lines


def passage_lines(passages: Iterable[Passage]) -> list[str]:
    """The passages for a terminal, with an empty line between them."""
    lines: list[str] = []
    for passage in passages:
        lines += [""] if lines else []
        lines += [line for text in passage.paragraphs for line in paragraph(text)]
        lines += passage.paste
    return lines
