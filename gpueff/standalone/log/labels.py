"""Sorts a file's lines by the label that `srun -l`, mpirun or pdsh put before them."""

import pickle
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator

from gpueff.standalone.log.columns import header_layout
from gpueff.standalone.log.lines import Line
from gpueff.standalone.log.samples import LogError, Notes

_LABEL = re.compile(
    r'("?)(?:((?:P\d{1,3} )? *\d{1,6}): |\[\d+,(\d{1,6})\]<stdout>: ?|([A-Za-z][\w.-]{0,62}\d): )'
)
_MAX_LABELS = 20_000
_BUFFER_CHARS = 1 << 20


class Labels:
    """Labelled lines wait in a temporary file, so that each label's can be read as one log."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._spool = tempfile.SpooledTemporaryFile(_BUFFER_CHARS)  # noqa: SIM115
        self._offsets: dict[str, list[int]] = {}
        self._buffers: dict[str, list[Line]] = defaultdict(list)
        self._buffered_chars = 0

    def close(self) -> None:
        self._spool.close()

    def unlabelled(self, lines: Iterator[Line]) -> Iterator[Line]:
        """The lines without a label. Read all of them before `labelled`."""
        previous = 0, ""
        for line in lines:
            number, text = line
            if "\0" in text:
                self._notes.skip(number)
                text = text.rpartition("\0")[2]
                # What follows the NULs may lack its start, which only a header would show.
                if not header_layout(text):
                    yield number, "\0"
                    continue
                line = number, text
            if match := _LABEL.match(text):
                self._keep(_name(match), (number, match[1] + text[match.end() :]), previous)
            else:
                previous = line
                yield line

    def _keep(self, label: str, line: Line, above: Line) -> None:
        if label not in self._offsets:
            if len(self._offsets) == _MAX_LABELS:
                raise LogError(f"line {line[0]}: its lines bear over {_MAX_LABELS:,} labels")
            self._offsets[label] = []
            if header_layout(above[1]):  # The job's script wrote one for all its tasks.
                self._buffers[label].append(above)
        self._buffers[label].append(line)
        self._buffered_chars += len(line[1])
        if self._buffered_chars > _BUFFER_CHARS:
            self._flush()

    def _flush(self) -> None:
        for label, lines in self._buffers.items():
            self._offsets[label].append(self._spool.tell())
            pickle.dump(lines, self._spool)
        self._buffers.clear()
        self._buffered_chars = 0

    def labelled(self) -> Iterator[tuple[str, Iterator[Line]]]:
        """Each label, by its number, with its lines."""
        self._flush()
        for label in sorted(self._offsets, key=lambda label: (len(label), label)):
            yield label, self._lines(label)

    def _lines(self, label: str) -> Iterator[Line]:
        for offset in self._offsets[label]:
            self._spool.seek(offset)
            yield from pickle.load(self._spool)


def _name(match: re.Match[str]) -> str:
    task = match[2] or match[3]
    return f"task {' '.join(task.split())}" if task else match[4]
