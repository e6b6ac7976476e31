"""Reads the files that a user names into one run."""

import os
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import Progress, TaskProgressColumn

from gpueff.base.errors import GpueffError, UsageError
from gpueff.inventory.catalog import recognise
from gpueff.model.run import Run
from gpueff.standalone.log.lines import Line, numbered_lines
from gpueff.standalone.log.reader import Reader
from gpueff.standalone.log.samples import LogError, LogOptions

_PROGRESS_LINES = 5_000


def read_files(paths: list[str], options: LogOptions, model: str | None) -> tuple[Run, list[str]]:
    """The run, and what the user should know about how it was read. `model` names its GPUs."""
    files = {os.path.realpath(path): path for path in paths}.values()  # Each counts once.
    names = {path: "standard input" if path == "-" else path for path in files}
    reader, notes = Reader(options), []
    for path, node in zip(names, _node_names(list(names.values())), strict=True):
        with _errors_about(names[path]), closing(file_lines(path)) as lines:
            notes += [f"{names[path]}: {n}" if node else n for n in reader.read(lines, node)]
    with _errors_about(", ".join(names.values())):
        run, more_notes = reader.run(", ".join(map(os.path.basename, names.values())))
    if model:
        _name_gpus(run, model)
    elif not all(gpu.device.name for gpu in run.gpus):
        more_notes.append("the log does not name the GPU's model; --gpu MODEL does")
    return run, notes + more_notes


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


def _node_names(paths: list[str]) -> list[str]:
    """What tells several files apart; nothing for one."""
    if len(paths) == 1:
        return [""]
    stems = [Path(path).stem for path in paths]
    return stems if len(set(stems)) == len(paths) else paths


@contextmanager
def _errors_about(name: str) -> Iterator[None]:
    try:
        yield
    except LogError as error:
        raise GpueffError(f"{name}: {error}") from None


def _name_gpus(run: Run, model: str) -> None:
    """Gives each GPU the model's name, and its memory where the log states none."""
    size_mib = recognise(model).mem_mib
    for gpu in run.gpus:
        gpu.device.name = model
        if not gpu.device.mem_total_mib and size_mib:
            if (gpu.usage.mem_peak_mib or 0) > size_mib:
                raise UsageError(f"the log uses more memory than --gpu {model} has")
            gpu.device.mem_total_mib = size_mib
