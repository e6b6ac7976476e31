"""gpueff log FILE..."""

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.log import warn
from gpueff.cli.config import command_settings
from gpueff.cli.output_options import add_output_arguments, chosen_output
from gpueff.inventory.catalog import recognise
from gpueff.inventory.model import Inventory
from gpueff.model.run import Run
from gpueff.reports.formats.runs import show
from gpueff.standalone.log.columns import Layout
from gpueff.standalone.log.lines import MAX_LINE_CHARS, Progress, numbered_lines, open_log
from gpueff.standalone.log.pacing import MAX_STEP_S
from gpueff.standalone.log.reader import Reader
from gpueff.standalone.log.samples import MAX_GPUS, LogError, LogOptions
from gpueff.standalone.log.stamps import DATE_ORDERS
from gpueff.standalone.log.values import decimal

_COLUMNS = (
    "timestamp,index,uuid,name,utilization.gpu,memory.used,memory.total,power.draw,power.limit"
)
_EPILOG = f"""\
To make a log, start this before the work:

  nvidia-smi --format=csv -l 5 --query-gpu={_COLUMNS} > gpu.csv &

A log may hold {MAX_GPUS} GPUs, and a line {MAX_LINE_CHARS:,} characters."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class, parser.epilog = argparse.RawDescriptionHelpFormatter, _EPILOG
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="CSV from `nvidia-smi --query-gpu`, `nvidia-smi dmon`, or repeated `nvidia-smi` "
        "tables; several files are several nodes; - is standard input",
    )
    add(
        "--columns",
        metavar="LIST",
        type=_columns,
        help="the columns of a file without a header, as they were given to --query-gpu",
    )
    add("--gpu", metavar="MODEL", type=_model, help='the GPU\'s model, such as "A100 80GB"')
    add("--id", metavar="LIST", type=_names, default=[], help="only these GPUs: indexes or UUIDs")
    add(
        "--interval",
        metavar="SECONDS",
        type=_interval,
        help="the time between polls; it replaces any times in the log",
    )
    add("--gpu-count", metavar="N", type=_count, help="GPUs in each poll, if no index is logged")
    add("--date-order", choices=DATE_ORDERS, type=str.lower, help="how to read 01/02/2026")
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    settings = command_settings(args.config)
    if "-" in args.files and os.isatty(0):
        raise UsageError("- reads a log from a pipe, as in `zcat gpu.csv.gz | gpueff log -`")
    options = LogOptions(args.columns, args.interval, args.gpu_count, args.date_order, args.id)
    logged, notes = _read(args.files, options)
    if args.gpu:
        _name_gpus(logged, args.gpu)
    elif not all(gpu.device.name for gpu in logged.gpus):
        notes.append("the log does not name the GPU's model; --gpu MODEL does")
    for note in notes:
        warn(note)
    show([logged], Inventory(without_slurm=True), settings, chosen_output(args))
    return 0


def _read(paths: list[str], options: LogOptions) -> tuple[Run, list[str]]:
    """The run, and what the user should know about how it was read."""
    files = {os.path.realpath(path): path for path in paths}.values()  # Each counts once.
    names = {path: "standard input" if path == "-" else path for path in files}
    reader, notes = Reader(options), []
    for path, node in zip(names, _node_names(list(names.values())), strict=True):
        with _about(names[path]), open_log(path) as stream, closing(Progress(stream)) as progress:
            own_notes = reader.read(numbered_lines(stream, progress), node)
        notes += [f"{names[path]}: {note}" if node else note for note in own_notes]
    with _about(", ".join(names.values())):
        logged, more_notes = reader.run(", ".join(map(os.path.basename, names.values())))
    return logged, notes + more_notes


def _node_names(paths: list[str]) -> list[str]:
    """What tells several files apart; nothing for one."""
    if len(paths) == 1:
        return [""]
    stems = [Path(path).stem for path in paths]
    return stems if len(set(stems)) == len(paths) else paths


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except LogError as error:
        raise GpueffError(f"{name}: {error}") from None


def _name_gpus(logged: Run, model: str) -> None:
    """The model's memory counts only where the log states none."""
    size_mib = recognise(model).mem_mib
    for gpu in logged.gpus:
        gpu.device.name = model
        if not gpu.device.mem_total_mib and size_mib:
            if (gpu.usage.mem_peak_mib or 0) > size_mib:
                raise UsageError(f"the log uses more memory than --gpu {model} has")
            gpu.device.mem_total_mib = size_mib


def _names(text: str) -> list[str]:
    return [name.strip() for name in re.split("[,;]", text.strip(",; "))]


def _columns(text: str) -> list[str]:
    names = _names(text.removeprefix("--query-gpu="))
    if not Layout(names, ",").has_readings:
        raise argparse.ArgumentTypeError("it names neither utilization.gpu nor memory.used")
    return names


def _model(text: str) -> str:
    if not recognise(text).model:
        raise argparse.ArgumentTypeError(f'{text} is not in the catalog; try "A100 80GB" or T4')
    return text


def _interval(text: str) -> float:
    try:
        if 0.001 <= (seconds := decimal(text.removesuffix("s"), grouped=False)) <= MAX_STEP_S:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"it needs seconds, from 0.001 to {MAX_STEP_S:.0f}")


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,3}", text) or not 1 <= int(text) <= MAX_GPUS:
        raise argparse.ArgumentTypeError(f"it needs a number from 1 to {MAX_GPUS}")
    return int(text)
