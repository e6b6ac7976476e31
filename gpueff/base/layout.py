"""Text in 80 columns: paragraphs, tables and sparklines."""

import locale
import textwrap
from collections.abc import Iterable, Sequence
from typing import TextIO

from gpueff.base.text import printable

WIDTH = 80
_BARS, _GAP = "▁▂▃▄▅▆▇█", "·"
_TO_ASCII = str.maketrans(_BARS + _GAP + "…", "_.:-=+*#?~")


def paragraph(text: str, indent: str = "", first: str | None = None) -> list[str]:
    """The text's lines. No word is broken, so that options and links can be copied."""
    return textwrap.wrap(
        " ".join(printable(text).split()),
        WIDTH,
        initial_indent=indent if first is None else first,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def flow(
    items: Iterable[str], separator: str = "  ", indent: str = "", first: str | None = None
) -> list[str]:
    """As many items on each line as fit. `first` stands where the first line's indent would."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(separator) + len(item) <= WIDTH:
            lines[-1] += separator + item
        else:
            lines.append((indent if lines or first is None else first) + item)
    return lines


def blocks(*parts: Sequence[str]) -> str:
    """Groups of lines, with an empty line between them."""
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def table(
    rows: Sequence[Sequence[str]], align: str, indent: str = "", gap: str = "  "
) -> list[str]:
    """The rows as lines, in columns. `align` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pattern = gap.join(f"{{:{side}{width}}}" for side, width in zip(align, widths, strict=True))
    return [indent + pattern.format(*row).rstrip() for row in rows]


def shortened(text: str, width: int) -> str:
    """Other people's text, made safe and no wider than `width`."""
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 1] + "…"


def sparkline(values: Sequence[float | None], full: float = 100) -> str:
    """A bar for each value, of which the tallest stands for `full`. Empty without a reading."""
    if all(value is None for value in values):
        return ""
    top = len(_BARS) - 1
    return "".join(
        _GAP if value is None else _BARS[max(0, min(top, round(top * value / full)))]
        for value in values
    )


def as_ascii(text: str) -> str:
    return text.translate(_TO_ASCII).encode("ascii", "backslashreplace").decode()


def for_stream(text: str, stream: TextIO) -> str:
    # Python writes UTF-8 even under LC_ALL=C, so the locale is asked as well.
    encodings = {(stream.encoding or "utf-8").lower(), locale.nl_langinfo(locale.CODESET).lower()}
    return text if encodings == {"utf-8"} else as_ascii(text)
