"""A file's lines, one at a time, with progress on a terminal."""

import os
import sys
from collections.abc import Generator, Iterator
from typing import TextIO

from rich.console import Console
from rich.progress import Progress, TaskProgressColumn

from gpueff.standalone.log.samples import LogError

MAX_LINE_CHARS = 65_536
_MAX_NUL_MIB = 256
_PROGRESS_LINES = 5_000

Line = tuple[int, str]


def file_lines(path: str) -> Generator[Line, None, None]:
    """Yields the file's numbered lines; `-` is standard input."""
    with open(0 if path == "-" else path, encoding="utf-8-sig", errors="replace") as stream:
        yield from _with_progress(stream) if sys.stderr.isatty() else numbered_lines(stream)


def _with_progress(stream: TextIO) -> Iterator[Line]:
    """Yields the numbered lines, and shows on standard error how far a long file is read."""
    size_bytes = os.fstat(stream.fileno()).st_size if stream.seekable() else None
    columns = "Reading: {task.fields[lines]:,} lines", TaskProgressColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=size_bytes, visible=False, lines=0)
        for number, text in numbered_lines(stream):
            if number % _PROGRESS_LINES == 0:
                read_bytes = stream.buffer.tell() if size_bytes else 0
                progress.update(task, completed=read_bytes, visible=True, lines=number)
            yield number, text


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
