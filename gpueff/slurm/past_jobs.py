"""Reads the GPU jobs of a long period from sacct, a window of time at once.

With -S and -E, sacct leaves out the steps that ended before the window, and their peaks with them.
So a window only lists its jobs, and those that held GPUs are then asked for by id.
"""

import contextlib
import re
import time
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gpueff.model import comment, js1
from gpueff.settings.recording import Slurm
from gpueff.slurm.accounting import ended_lines, rows_for_ids
from gpueff.slurm.command import SlurmError, impatient
from gpueff.slurm.gres_text import SHARES, tres_counts
from gpueff.slurm.sacct import Fields, Row
from gpueff.slurm.shown_config import show_config
from gpueff.slurm.values import duration_s, whole_number

_LISTED = ("JobID", "JobIDRaw", "End", "AllocTRES", "AdminComment")
_FIRST_WINDOW_S, _MAX_WINDOW_S = 3600, 7 * 86400
_JOBS_PER_WINDOW, _MAX_GROWTH = 10_000, 4
_IDS_PER_CALL = 1000
_TIMEOUT_S, _MAX_PAUSE_S = 300.0, 5.0
_ASKED_TOO_MUCH = ("Too wide of a date range", "exceeds size limit")


@dataclass
class Window:
    """The jobs that ended from `start` up to, but not including, `end`."""

    start: int
    end: int
    job_count: int = 0  # With and without GPUs.
    raw_ids: "array[int]" = field(default_factory=lambda: array("q"))  # Of those with.
    # One task of an array has the array's id, by which sacct would give all tasks.
    task_ids: dict[int, str] = field(default_factory=dict)


class PastJobs:
    """Asks one thing at a time, and then leaves slurmdbd alone for as long as its answer took."""

    def __init__(self, slurm: Slurm, cluster: str | None) -> None:
        self._slurm = replace(slurm, timeout_s=max(slurm.timeout_s, _TIMEOUT_S), backend="commands")
        self._cluster = cluster
        self._max_s = min(_MAX_WINDOW_S, _max_query_s(slurm) or _MAX_WINDOW_S)
        self._length_s = min(_FIRST_WINDOW_S, self._max_s)

    def windows(self, start: int, end: int) -> Iterator[Window]:
        """The period's windows, newest first. Their length follows the number of jobs."""
        while end > start:
            window = Window(max(start, end - self._length_s), end)
            length_s = window.end - window.start
            try:
                with _gently():
                    self._list(window)
            except SlurmError as error:
                if length_s == 1 or not any(words in str(error) for words in _ASKED_TOO_MUCH):
                    raise
                self._length_s = self._max_s = length_s // 2
                continue
            fitting_s = length_s * _JOBS_PER_WINDOW // max(1, window.job_count)
            self._length_s = max(1, min(fitting_s, self._length_s * _MAX_GROWTH, self._max_s))
            yield window
            end = window.start

    def _list(self, window: Window) -> None:
        for line in ended_lines(self._slurm, window.start, window.end, self._cluster, _LISTED):
            raw_id, end = whole_number(line["JobIDRaw"]), whole_number(line["End"])
            if raw_id is None or end is None or not window.start <= end < window.end:
                continue
            window.job_count += 1
            if _may_have_held_gpus(line):
                window.raw_ids.append(raw_id)
                if line["JobID"].startswith(f"{raw_id}_"):
                    window.task_ids[raw_id] = line["JobID"]

    def rows(self, window: Window) -> Iterator[list[Row]]:
        """The window's runs with their steps, in batches."""
        for first in range(0, len(window.raw_ids), _IDS_PER_CALL):
            wanted = set(window.raw_ids[first : first + _IDS_PER_CALL])
            ids = [window.task_ids.get(raw_id, str(raw_id)) for raw_id in sorted(wanted)]
            with _gently():
                rows = rows_for_ids(self._slurm, ids, self._cluster)
            _drop_repeated_comments(rows)
            yield [
                row
                for row in rows
                if row.job.job_id_raw in wanted
                and row.job.start is not None
                and window.start <= (row.job.end or -1) < window.end
            ]


def _may_have_held_gpus(line: Fields) -> bool:
    """Whether accounting says so, or a comment might where accounting does not track GPUs."""
    held = line["AllocTRES"]
    if "gres/" in held and any(tres_counts(held, name)[0] for name in ("gpu", *SHARES)):
        return True
    text = line["AdminComment"]
    return bool(held) and (text.startswith(comment.PREFIX) or js1.lists_gpus(text))


def _drop_repeated_comments(rows: list[Row]) -> None:
    """Leaves a comment to the last run that has it. Jobstats' does not say which run it is of."""
    seen = set()
    for row in sorted(rows, key=lambda row: -(row.job.end or 0)):
        if row.comment.startswith(js1.PREFIX):
            key = row.job.job_id_raw, row.comment
            if key in seen and not js1.written_by_gpueff(row.comment):
                row.comment = ""
            seen.add(key)


@contextlib.contextmanager
def _gently() -> Iterator[None]:
    began_s, cpu_s = time.monotonic(), time.process_time()
    yield
    waited_s = time.monotonic() - began_s - (time.process_time() - cpu_s)
    time.sleep(min(max(0.0, waited_s), _MAX_PAUSE_S))


def _max_query_s(slurm: Slurm) -> int | None:
    """slurmdbd's MaxQueryTimeRange; None if it has none, or does not tell."""
    try:
        settings = show_config(impatient(slurm), "sacctmgr").settings
    except SlurmError:
        return None
    return int(duration_s(settings.get("maxquerytimerange", "")) or 0) or None


def tracks_gpus(slurm: Slurm, cluster: str | None) -> bool | None:
    """Whether accounting notes the GPUs of jobs today. None if Slurm does not say."""
    where = [f"--clusters={cluster}"] if cluster else []
    try:
        settings = show_config(impatient(slurm), "scontrol", *where).settings
    except SlurmError:
        return None
    tracked = settings.get("accountingstoragetres")
    return re.search(r"gres/gpu\b", tracked) is not None if tracked else None
