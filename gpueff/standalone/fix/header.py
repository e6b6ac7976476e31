"""Reads a script's #SBATCH lines as sbatch does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpueff.slurm.sbatch_options import parse_options
from gpueff.standalone.fix.draft import Draft, Word, Written, written

_DIRECTIVE = re.compile("#SBATCH|#SLURM")
# A # outside quotes starts a comment, even within a word. A backslash escapes in both quotes.
_WORD = re.compile(r"""\s*((?:\\.?|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s#"'\\])+)""", re.ASCII)
_QUOTING = re.compile(r"""\\(.?)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""")


@dataclass
class Header:
    options: list[Written] = field(default_factory=list)
    end: int = 0  # After the last #SBATCH line that counts, or else after the #! line.
    ignored: list[Written] = field(default_factory=list)  # Indented, or after the first command.
    foreign: list[Word] = field(default_factory=list)  # #PBS and #BSUB lines; sbatch reads them.

    def last(self, name: str) -> Written | None:
        """The option of that name that holds."""
        return next((each for each in reversed(self.options) if each.name == name), None)

    def value(self, name: str) -> str:
        option = self.last(name)
        return option.value if option else ""


def read_header(draft: Draft) -> Header:
    """The script's options. What keeps them from being read becomes an obstacle of the draft."""
    header, words, is_over = Header(), [], False
    for line in re.finditer(".+\n?", draft.text):
        text = line[0].lstrip(" \t\n\r\v\f")
        is_over = is_over or text[:1] not in ("", "#")
        if directive := _DIRECTIVE.match(draft.text, line.end() - len(text), line.end()):
            found = list(_words(draft.text, directive.end(), line.end()))
            if is_over or text != line[0]:
                header.ignored += _options(found)[0]
                continue
            rest = draft.text[found[-1].end if found else directive.end() : line.end()]
            if rest.lstrip().startswith(("'", '"')):
                draft.refuse(line.start(), "A quote is empty or not closed. Correct it.")
            words += found
            header.end = line.end()
        elif line.start() == 0:
            header.end = line.end()
        elif line[0].startswith(("#PBS", "#BSUB")):
            header.foreign.append(Word(text, *line.span()))
    header.options, stray = _options(words)
    if stray and stray.text.lower() in ("hetjob", "packjob"):
        draft.refuse(stray.start, "This job has several parts. Change the right part by hand.")
    elif stray:
        draft.refuse(
            stray.start, f"'{stray.text}' is not an option. Remove it, or put # before it."
        )
    return header


def _options(words: list[Word]) -> tuple[list[Written], Word | None]:
    """The options, and the first word that belongs to none."""
    options, rest = parse_options([word.text for word in words])
    return written(options, words), words[rest] if rest < len(words) else None


def _words(text: str, start: int, end: int) -> Iterator[Word]:
    while found := _WORD.match(text, start, end):
        word = _QUOTING.sub(_unquoted, found[1])
        if not word:  # sbatch drops the rest of the line after an empty word.
            return
        yield Word(word, *found.span(1))
        start = found.end()


def _unquoted(found: re.Match[str]) -> str:
    return found[1] or re.sub(r"\\(.)", r"\1", found[2] or found[3] or "")
