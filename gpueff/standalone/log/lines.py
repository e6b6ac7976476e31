"""A file's lines, one at a time."""

from collections.abc import Iterator
from typing import TextIO

from gpueff.standalone.log.samples import LogError

MAX_LINE_CHARS = 65_536
_MAX_NUL_MIB = 256

Line = tuple[int, str]


def numbered_lines(stream: TextIO) -> Iterator[Line]:
    number = 0
    while text := stream.readline(MAX_LINE_CHARS + 1):
        number += 1
        if number == 1 and "\0" in text and "\ufffd" in text:
            raise LogError("it is not UTF-8 text: unpack it, or save it as CSV in UTF-8")
        if len(text) > MAX_LINE_CHARS:
            text = _past_nuls(stream, text, number)
        yield number, text


def _past_nuls(stream: TextIO, text: str, number: int) -> str:
    """A long line, with its run of NULs cut to one. A crash or a truncation leaves such runs."""
    for _ in range(_MAX_NUL_MIB * 2**20 // MAX_LINE_CHARS):
        if len(text) <= MAX_LINE_CHARS or text.endswith("\n"):
            return text
        if "\0" not in text[1:]:
            raise LogError(f"line {number} is longer than {MAX_LINE_CHARS:,} characters")
        text = text[text.rindex("\0") :]
        text += stream.readline(MAX_LINE_CHARS + 1 - len(text))
    raise LogError(f"line {number} holds over {_MAX_NUL_MIB} MiB of NUL bytes")
