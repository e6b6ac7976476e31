"""Splits a shell script into commands and words, and keeps the place of each word."""

import re
from dataclasses import dataclass, field

from gpueff.base.errors import GpueffError
from gpueff.standalone.fix.draft import Word

_BLANK = re.compile(r"(?:[ \t]|\\\n)+|#.*")
_REDIRECTION = re.compile(r"\d*(?:<<<|<<-?|>>|[<>]&|>\||[<>](?!\())|&>>?")
_PLAIN = re.compile(r"""[^ \t\n;&|()<>'"\\$`]+|\$\{[^}\n]{0,500}\}|\$'(?:\\.|[^'\\])*'""")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_ARITHMETIC = re.compile(r"\$?\(\((?:[^()\n]|\([^()\n]*\))*\)\)")
_MAX_DEPTH = 50


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)  # Without redirections.
    documents: list[Word] = field(default_factory=list)  # Its here-documents.


def commands_of(text: str) -> list[Command]:
    """Every simple command, also those within $(...) and backquotes."""
    reader = _Reader(text)
    reader.read_commands()
    return [command for command in reader.commands if command.words]


class _Reader:
    def __init__(self, text: str) -> None:
        self.commands: list[Command] = []
        self._text, self._at, self._depth = text, 0, 0
        self._awaited: list[tuple[Command, str]] = []  # Here-documents, by their last line.

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found[0] if found else ""

    def _next(self, count: int = 1) -> str:
        return self._text[self._at : self._at + count]

    def read_commands(self, closing: str = "") -> None:
        """Reads to the end, or to just after the closing character."""
        command, open_brackets = self._begin(), 0
        while char := self._next():
            if char == closing and (char == "`" or not open_brackets):
                self._at += 1
                return
            if self._take(_BLANK) or (char == "(" and self._take(_ARITHMETIC)):
                continue
            if operator := self._take(_REDIRECTION):
                self._take(_BLANK)
                word = self._word(closing)
                if operator.lstrip("0123456789") in ("<<", "<<-"):
                    self._awaited.append((command, word.text))
            elif char in "\n;&|()<>":
                self._at += 1
                open_brackets = max(0, open_brackets + {"(": 1, ")": -1}.get(char, 0))
                if char == "\n":
                    self._read_documents()
                command = self._begin()
            else:
                command.words.append(self._word(closing))

    def _begin(self) -> Command:
        self.commands.append(Command())
        return self.commands[-1]

    def _read_documents(self) -> None:
        for command, last_line in self._awaited:
            ending = re.compile(rf"^\t*{re.escape(last_line)}$|\Z", re.MULTILINE)
            found = ending.search(self._text, self._at)
            assert found
            document = Word(self._text[self._at : found.start()], self._at, found.start())
            command.documents.append(document)
            self._at = found.end()
        self._awaited = []

    def _word(self, closing: str) -> Word:
        start, pieces, in_quotes = self._at, [], False
        while (char := self._next()) and (in_quotes or char not in f" \t\n;&|()<>{closing}"):
            if plain := self._take(_IN_QUOTES if in_quotes else _PLAIN):
                pieces.append(plain)
            elif char == '"':
                self._at += 1
                in_quotes = not in_quotes
            elif char == "'":
                end = self._text.find("'", self._at + 1)
                end = len(self._text) if end < 0 else end
                pieces.append(self._text[self._at + 1 : end])
                self._at = end + 1
            elif char == "\\":
                pieces.append(self._next(2)[1:].strip("\n"))
                self._at += 2
            else:
                pieces.append(self._expansion())
        text = "".join(pieces)
        if re.fullmatch(r"\w+\+?=", text) and self._next() == "(":  # An array.
            text += self._nested(1, ")", are_commands=False)
        return Word(text, start, min(self._at, len(self._text)))

    def _expansion(self) -> str:
        """The text of what starts with $ or a backquote."""
        if arithmetic := self._take(_ARITHMETIC):
            return arithmetic
        if self._next(2) == "$(":
            return self._nested(2, ")")
        if self._next() == "`":
            return self._nested(1, "`")
        self._at += 1
        return "$"

    def _nested(self, opening: int, closing: str, are_commands: bool = True) -> str:
        start, known = self._at, len(self.commands)
        self._at += opening
        if self._depth >= _MAX_DEPTH:
            raise GpueffError(f"the script nests commands more than {_MAX_DEPTH} deep")
        self._depth += 1
        self.read_commands(closing)
        self._depth -= 1
        if not are_commands:
            del self.commands[known:]
        return self._text[start : self._at]
