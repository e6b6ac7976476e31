"""Writes logs as nvidia-smi does. A poll is (seconds, [(util_pct, mem_mib) for each GPU])."""

import io
from datetime import datetime, timedelta

from gpueff.standalone.log.lines import numbered_lines
from gpueff.standalone.log.reader import Reader
from gpueff.standalone.log.samples import LogOptions

START = datetime(2026, 3, 17, 23, 58, 21, 195000)
NAME = "NVIDIA A100-SXM4-80GB"
HEADERS = {
    "timestamp": "timestamp",
    "index": "index",
    "name": "name",
    "util": "utilization.gpu [%]",
    "bandwidth": "utilization.memory [%]",
    "used": "memory.used [MiB]",
    "total": "memory.total [MiB]",
    "power": "power.draw [W]",
}
WITHOUT_INDEX = [column for column in HEADERS if column != "index"]


def read(text, **options):
    """The run and the notes."""
    return read_lines(numbered_lines(io.StringIO(text, newline=None)), **options)


def read_lines(lines, **options):
    reader = Reader(LogOptions(**options))
    notes = reader.read(lines)
    run, more_notes = reader.run("test")
    return run, notes + more_notes


def figures(run):
    return [(round(gpu.usage.util_pct, 1), gpu.usage.mem_peak_mib) for gpu in run.gpus]


def steady(count, *gpus, step_s=5, start_s=0):
    return [(start_s + number * step_s, list(gpus)) for number in range(count)]


def smi_time(moment):
    return moment.strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]


def rows(polls, columns=HEADERS, stamp=smi_time, units=True, start=START):
    table = [[HEADERS[column] for column in columns]]
    for at_s, gpus in polls:
        for index, (util_pct, mem_mib) in enumerate(gpus):
            numbers = {
                "util": f"{util_pct} %",
                "bandwidth": "7 %",
                "used": f"{mem_mib} MiB",
                "total": "81920 MiB",
                "power": "120.50 W",
            }
            cells = {key: text if units else text.split()[0] for key, text in numbers.items()}
            moment = start + timedelta(seconds=at_s + 0.003 * index)
            cells |= {"timestamp": stamp(moment), "index": str(index), "name": NAME}
            table.append([cells[column] for column in columns])
    return table


def joined(table, separator=", "):
    return "".join(separator.join(row) + "\n" for row in table)


def query_csv(polls, **options):
    return joined(rows(polls, **options))


def dmon(polls, times="", old=False):
    """`times` is dmon's -o; the old columns have no fb."""
    names, units = (
        "gpu pwr gtemp mtemp sm mem enc dec jpg ofa fb bar1",
        "Idx W C C % % % % % % MB MB",
    )
    if old:
        names, units = "gpu pwr temp sm mem enc dec mclk pclk", "Idx W C % % % % MHz MHz"
    forms = {"D": ("Date", "YYYYMMDD", "%Y%m%d"), "T": ("Time", "HH:MM:SS", "%H:%M:%S")}
    forms = [forms[letter] for letter in times]
    lines = []
    for number, (at_s, gpus) in enumerate(polls):
        if not number % 20:
            for position, words in enumerate((names, units)):
                lines.append("#" + "".join(f"{form[position]}   " for form in forms) + f" {words}")
        stamp = " ".join((START + timedelta(seconds=at_s)).strftime(form[2]) for form in forms)
        for index, (util_pct, mem_mib) in enumerate(gpus):
            new = f"41 - {util_pct} 77 0 0 - - {mem_mib} 5"
            values = f"{index} 120 " + (f"41 {util_pct} 77 0 0 877 1312" if old else new)
            lines.append(f" {stamp}" + "".join(f"{value:>7}" for value in values.split()))
    return "\n".join(lines) + "\n"


NEW_TABLE = (
    """\
+-----------------------------------------------------------------------------------------+
| NVIDIA-SMI 570.86.15              Driver Version: 570.86.15      CUDA Version: 12.8     |
|-----------------------------------------+------------------------+----------------------+
| GPU  Name                 Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |
| Fan  Temp   Perf          Pwr:Usage/Cap |           Memory-Usage | GPU-Util  Compute M. |
|                                         |                        |               MIG M. |
|=========================================+========================+======================|
""",
    """\
|   {0}  NVIDIA A100-SXM4-80GB          On  |   00000000:3{0}:00.0 Off |                    0 |
| 55%   38C    P0            120W /  400W | {2:>7}MiB /  81920MiB |    {1:>3}%      Default |
|                                         |                        |             Disabled |
+-----------------------------------------+------------------------+----------------------+
""",
    """
+-----------------------------------------------------------------------------------------+
| Processes:                                                                              |
|=========================================================================================|
|    0   N/A  N/A          851083      C   python                                99999MiB |
+-----------------------------------------------------------------------------------------+
""",
)
OLD_TABLE = (
    """\
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 384.130                Driver Version: 384.130                   |
|-------------------------------+----------------------+----------------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
""",
    """\
|   {0}  NVIDIA A100-SXM...  Off  | 0000:3{0}:00.0     Off |                  N/A |
| N/A   38C    P0   120W / 400W |  {2:>5}MiB / 81920MiB |    {1:>3}%   E. Process |
+-------------------------------+----------------------+----------------------+
""",
    "\n",
)


def tables(polls, layout=NEW_TABLE):
    head, gpu_rows, foot = layout
    return "".join(
        f"{(START + timedelta(seconds=at_s)).ctime()}       \n{head}"
        + "".join(gpu_rows.format(index, *gpu) for index, gpu in enumerate(gpus))
        + foot
        for at_s, gpus in polls
    )


# Every kind of log that has times.
WRITERS = {
    "csv": query_csv,
    "csv without index": lambda polls: query_csv(polls, columns=WITHOUT_INDEX, units=False),
    "dmon": lambda polls: dmon(polls, "DT"),
    "dmon without dates": lambda polls: dmon(polls, "T"),
    "tables": tables,
}
