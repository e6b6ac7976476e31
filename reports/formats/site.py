"""Writes a site report in the form that was asked for."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TextIO

from gpueff.base.layout import for_stream
from gpueff.reports.site.data import write_json, write_table
from gpueff.reports.site.model import SiteReport
from gpueff.reports.site.page import site_page
from gpueff.reports.site.text import site_text

DEFAULT_TOP = 10


@contextlib.contextmanager
def opened_page(path: str | None) -> Iterator[TextIO | None]:
    """Opened first, while root is still root. An old page stays until there is a new one."""
    if path is None:
        yield None
        return
    is_new = not os.path.lexists(path)
    with open(path, "a", encoding="utf-8") as page:
        try:
            yield page
        finally:
            with contextlib.suppress(OSError):
                if is_new and not page.tell():
                    os.remove(path)


def show_site(
    report: SiteReport, as_json: bool, csv_table: str | None, page: TextIO | None, top: int
) -> None:
    if page:
        html = site_page(report, top)
        if os.fstat(page.fileno()).st_size:
            page.truncate(0)
        page.write(html)
    if as_json:
        write_json(report, sys.stdout)
    elif csv_table:
        write_table(report, csv_table, sys.stdout)
    else:
        print(for_stream(site_text(report, top), sys.stdout))
