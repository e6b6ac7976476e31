"""A file's lines, one at a time, with progress on a terminal."""

import os
import sys
import time
from collections.abc import Iterator
from typing import TextIO

from gpueff.standalone.log.samples import LogError

MAX_LINE_CHARS = 65_536
_MAX_NUL_MIB = 256
_PROGRESS_LINES = 5_000
_PROGRESS_S = 0.5

Line = tuple[int, str]


def open_log(path: str) -> TextIO:
    """`-` is standard input."""
    return open(0 if path == "-" else path, encoding="utf-8-sig", errors="replace")


def numbered_lines(stream: TextIO, progress: "Progress | None" = None) -> Iterator[Line]:
    number = 0
    while text := stream.readline(MAX_LINE_CHARS + 1):
        number += 1
        if number == 1 and "\0" in text and "\ufffd" in text:
            raise LogError("it is not UTF-8 text: unpack it, or save it as CSV in UTF-8")
        if len(text) > MAX_LINE_CHARS:
            text = _past_nuls(stream, text, number)
        if progress and not number % _PROGRESS_LINES:
            progress.show(number)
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


class Progress:
    """One line on a terminal's standard error, erased at the end; nothing for a short file."""

    def __init__(self, stream: TextIO, every_s: float = _PROGRESS_S) -> None:
        self._descriptor = stream.fileno()
        self._size_bytes = os.fstat(self._descriptor).st_size if stream.seekable() else 0
        self._every_s = every_s
        self._due_s = time.monotonic() + every_s
        self._width = 0

    def show(self, lines: int) -> None:
        if time.monotonic() < self._due_s or not sys.stderr.isatty():
            return
        self._due_s = time.monotonic() + self._every_s
        text = f"Reading: {lines:,} lines"
        if self._size_bytes:
            share = os.lseek(self._descriptor, 0, os.SEEK_CUR) / self._size_bytes
            text += f" ({min(share, 1):.0%})"
        self._width = len(text)
        print(f"\r{text}", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
