"""A script's text, the edits to it, and what stands in their way."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpueff.slurm.sbatch_options import Option

_REMOVED = "\0"  # Stands for a removed word until the space around it is tidied. No script has it.
_TIDYING = (
    (r"^#(?:SBATCH|SLURM)(?:[ \t]*\0)+[ \t]*(?:\n|\Z|(?=#))", ""),  # A comment stays.
    (r"^(?:[ \t]*\0)+[ \t]*\\\n", ""),  # A continued line that held nothing else.
    (r"^([ \t]*)(?:\0[ \t]*)+", r"\1"),
    (r"(?<![ \t])[ \t]*\0", ""),
)


class Word(NamedTuple):
    text: str  # Without quotes. Variables stay as they are written.
    start: int
    end: int


class Written(NamedTuple):
    """An option, and the one or two words that it is written in."""

    name: str
    value: str
    words: Sequence[Word]
    offset: int

    @property
    def start(self) -> int:
        return self.words[0].start


def written(options: Sequence[Option], words: Sequence[Word]) -> list[Written]:
    return [
        Written(each.name or "", each.value or "", words[each.first : each.last + 1], each.offset)
        for each in options
    ]


class Message(NamedTuple):
    text: str
    line: int | None = None


@dataclass
class Draft:
    text: str
    edits: list[Word] = field(default_factory=list)  # New text, with the span that it replaces.
    obstacles: list[Message] = field(default_factory=list)  # With any, nothing is written.
    remarks: list[Message] = field(default_factory=list)

    def refuse(self, position: int | None, text: str) -> None:
        self.obstacles.append(Message(text, self._line(position)))

    def remark(self, position: int | None, text: str) -> None:
        self.remarks.append(Message(text, self._line(position)))

    def _line(self, position: int | None) -> int | None:
        return None if position is None else self.text.count("\n", 0, position) + 1

    def set_value(self, option: Written, value: str) -> None:
        """Gives the option that value, in the spelling and the quotes that it has."""
        if value == option.value:
            return
        word = option.words[-1]
        before, found, after = self.text[word.start : word.end].rpartition(option.value or "\n")
        # Only Slurm's own variables get here, and they must stay variables.
        is_plain = re.fullmatch(r"[\w.:,/=+${}-]+", value, re.ASCII)
        if found and after in ("", "'", '"') and is_plain:
            new = before + value + after
        else:
            new = word.text.removesuffix(option.value) + (value if is_plain else shlex.quote(value))
        self.edits.append(word._replace(text=new))

    def replace(self, option: Written, new: str) -> None:
        """Puts other options in its place. Letters before its own, as v in -vG1, stay."""
        first, *rest = option.words
        kept = " ".join(filter(None, (first.text[: option.offset], new)))
        self.edits.append(first._replace(text=kept or _REMOVED))
        self.edits += [word._replace(text=_REMOVED) for word in rest]

    def remove(self, option: Written) -> None:
        self.replace(option, "")

    def result(self) -> str:
        pieces, done = [], 0
        for edit in sorted(self.edits, key=lambda edit: edit.start):
            pieces += [self.text[done : edit.start], edit.text]
            done = edit.end
        text = "".join([*pieces, self.text[done:]])
        for pattern, tidy in _TIDYING:
            text = re.sub(pattern, tidy, text, flags=re.MULTILINE)
        return text
