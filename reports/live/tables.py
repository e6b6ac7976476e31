"""The live view's tables: a line for each GPU, and one for each process."""

import sys
from dataclasses import dataclass, replace
from itertools import groupby

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gpueff.base.layout import as_ascii, shortened, sparkline
from gpueff.base.text import printable
from gpueff.model.contradictions import STRAY_WORK
from gpueff.model.figures import coarse_timeline
from gpueff.model.held_gpu import HeldGpu
from gpueff.reports.job.measures import gpu_numbers
from gpueff.reports.live.frames import GpuNow
from gpueff.reports.live.scene import Scene

UNKNOWN = "n/a"
_ACTIVITY = ("SM", "Tensor")
_CARD = ("Power W", "Temp", "Fan", "Perf")
_SO_FAR = ("Mean", "Peak")
_LEAST_HISTORY, _MOST_HISTORY, _WIDEST_GAUGE = 8, 64, 20

Row = list[str | Text]
# Has room for any table, as lines are cut only on a screen. Other people's text is no markup.
_LAYOUT = Console(width=sys.maxsize, markup=False, emoji=False, highlight=False)


@dataclass
class Look:
    width: int
    height: int | None = None  # None where nothing needs to fit a screen.
    ascii: bool = False

    def plain(self, text: str) -> str:
        return as_ascii(text) if self.ascii else text

    def safe(self, text: str) -> str:
        """Other people's text, with its control characters as escapes."""
        return self.plain(printable(text))


class Header(Text):
    """A table's first line, which stays in sight while its rows scroll."""


def span(scene: Scene) -> tuple[float, float]:
    """The first and last time that the records cover."""
    records = scene.run.records
    return min(record.start for record in records), max(record.end for record in records)


def gpu_table(scene: Scene, look: Look) -> list[Text]:
    """A header and a line for each GPU. Gauges and history take the width that figures leave."""
    gpus, live = scene.run.gpus, scene.is_live
    activity = _ACTIVITY if any(_has_gpm(gpu, scene.now(gpu)) for gpu in gpus) else ()
    titles = ["GPU", *(("Busy", *activity, "Held MiB", *_CARD) if live else ()), *_SO_FAR]
    named = [
        {"GPU": number, **_cells(gpu, scene.now(gpu))}
        for number, gpu in zip(gpu_numbers(scene.run), gpus, strict=True)
    ]
    rows: list[Row] = [[cells[title] for title in titles] for cells in named]
    spare = look.width - sum(max(map(len, cells)) + 1 for cells in zip(titles, *rows, strict=True))
    columns = _figure_columns(*titles)
    gauge = min(_WIDEST_GAUGE, (spare - _LEAST_HISTORY) // 4) if live else 0
    if gauge >= 3:
        spare -= 2 * gauge + 4
        held = titles.index("Held MiB")
        columns[held : held + 1] = _figure_columns(" Held MiB", "")
        columns[1:2] = _figure_columns(" Busy", "")
        for row, gpu in zip(rows, gpus, strict=True):
            now = scene.now(gpu) or GpuNow(None)
            util = _gauge(now.util_pct, 100, gauge, look, "green")
            memory = _gauge(now.mem_mib, gpu.device.mem_total_mib, gauge, look, "magenta")
            row[held : held + 1] = f" {row[held]}", memory
            row[1:2] = f" {row[1]}", util
    if (buckets := min(_MOST_HISTORY, spare - 1)) >= len("History"):
        columns.insert(-2, Column(" History", width=buckets + 1))
        for row, gpu in zip(rows, gpus, strict=True):
            history = sparkline(coarse_timeline([gpu], *span(scene), buckets=buckets))
            row.insert(-2, Text(" " + look.plain(history), "cyan"))
    header, *lines = _table_lines(columns, rows, gap=1)
    return [header, *_by_model(scene, lines, look)]


def _by_model(scene: Scene, lines: list[Text], look: Look) -> list[Text]:
    """Puts a line with the node, the model and the driver above each run of like GPUs."""
    drivers = {record.node: (record.driver, None) for record in scene.run.records}
    versions = {**drivers, **{each.node: (each.driver, each.cuda) for each in scene.frames}}
    grouped: list[Text] = []
    pairs = zip(scene.run.gpus, lines, strict=True)
    for (node, name), members in groupby(pairs, lambda pair: (pair[0].node, pair[0].device.name)):
        driver, cuda = versions[node]
        text = f"{node}: {name or 'GPU'}  Driver {driver or UNKNOWN}  CUDA {cuda or UNKNOWN}"
        grouped += [Text(look.safe(text), "cyan"), *(line for _, line in members)]
    return grouped


def _has_gpm(gpu: HeldGpu, now: GpuNow | None) -> bool:
    """The record counts too, so that one missed reading does not move the columns."""
    return not gpu.shared and (
        gpu.record.sm_pct is not None or bool(now and now.sm_pct is not None)
    )


def _cells(gpu: HeldGpu, now: GpuNow | None) -> dict[str, str]:
    """A GPU's figures, by their columns' titles."""
    now, device = now or GpuNow(None), gpu.device
    if gpu.not_measured == STRAY_WORK:
        now = replace(now, util_pct=None, mem_mib=None, sm_pct=None, tensor_pct=None)
    limit = _figure(device.power_limit_w)
    return {
        "Busy": "lost" if now.lost else _figure(now.util_pct, "{:.0f}%"),
        "SM": _figure(now.sm_pct, "{:.0f}%"),
        "Tensor": _figure(now.tensor_pct, "{:.0f}%"),
        "Held MiB": f"{_figure(now.mem_mib)}/{_figure(device.mem_total_mib)}",
        "Power W": UNKNOWN if now.power_w is None else f"{now.power_w:.0f}/{limit}",
        "Temp": _figure(now.temperature_c, "{}C"),
        "Fan": _figure(now.fan_pct, "{}%"),
        "Perf": _figure(now.pstate, "P{}"),
        "Mean": _figure(gpu.usage.util_pct, "{:.0f}%"),
        "Peak": _figure(gpu.usage.mem_peak_mib),
    }


def _figure(value: float | None, form: str = "{:.0f}") -> str:
    return UNKNOWN if value is None else form.format(value)


def _gauge(value: float | None, full: float | None, width: int, look: Look, color: str) -> Text:
    if value is None or not full:
        return Text(" " * width)
    whole, half = divmod(min(2 * width, round(2 * width * value / full)), 2)
    on, part, off = "#:." if look.ascii else "━╸─"
    filled = on * whole + part * half
    return Text.assemble((filled, f"bold {color}"), (off * (width - len(filled)), "dim"))


def process_table(scene: Scene, look: Look) -> list[Text]:
    """A header and a line for each process on each GPU."""
    several_nodes = len({gpu.node for gpu in scene.run.gpus}) > 1
    rows: list[Row] = []
    for number, gpu in zip(gpu_numbers(scene.run), scene.run.gpus, strict=True):
        place = look.plain(f"{shortened(gpu.node, 16)} {number}") if several_nodes else number
        now = scene.now(gpu) or GpuNow(None, processes=[])
        if now.processes is None:
            rows.append([place, *[UNKNOWN] * 4, "(this GPU does not list its processes)"])
        for each in now.processes or ():
            user, command = look.safe(each.user or UNKNOWN), look.safe(each.command or UNKNOWN)
            if look.height is not None:  # Laying out what no screen shows would slow each frame.
                command = command[: look.width]
            use = _figure(each.mem_mib), _figure(each.util_pct, "{:.0f}%")
            rows.append([place, str(each.pid), user, *use, command])
    if not rows:
        return [Text("No process is on these GPUs.")] if scene.is_live else []
    columns = [*_figure_columns("GPU", "PID", "User", "Held MiB", "Busy"), Column("Command")]
    return _table_lines(columns, rows, gap=2)


def _figure_columns(*titles: str) -> list[Column]:
    return [Column(title, justify="right") for title in titles]


def _table_lines(columns: list[Column], rows: list[Row], gap: int) -> list[Text]:
    """The table as separate lines, so that a screen can scroll and cut them."""
    table = Table(*columns, box=None, padding=(0, gap, 0, 0), pad_edge=False)
    for row in rows:
        table.add_row(*row)
    lines = [
        Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        for segments in _LAYOUT.render_lines(table, pad=False)
    ]
    for line in lines:
        line.rstrip()
    return [Header(lines[0].plain, "bold"), *lines[1:]]
