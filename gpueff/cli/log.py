"""gpueff log FILE..."""

import argparse
import os
import re

from gpueff.base.errors import UsageError
from gpueff.base.log import warn
from gpueff.cli.config import command_settings
from gpueff.cli.output_options import add_output_arguments, chosen_output
from gpueff.inventory.catalog import recognise
from gpueff.inventory.model import Inventory
from gpueff.reports.formats.runs import show
from gpueff.standalone.log.columns import Layout
from gpueff.standalone.log.files import read_files
from gpueff.standalone.log.lines import MAX_LINE_CHARS
from gpueff.standalone.log.pacing import MAX_STEP_S
from gpueff.standalone.log.samples import MAX_GPUS, LogOptions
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
    logged, notes = read_files(args.files, options, args.gpu)
    for note in notes:
        warn(note)
    show([logged], Inventory(), settings, chosen_output(args))
    return 0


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
