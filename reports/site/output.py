"""Writes a site report in the form that was asked for."""

import sys
from pathlib import Path

from reports.site.data import write_json, write_table
from reports.site.model import SiteReport
from reports.site.page import site_page
from reports.site.text import site_text
from reports.views.layout import for_stream

DEFAULT_TOP = 10


def show_site(
    report: SiteReport, as_json: bool, csv_table: str | None, html: str | None, top: int
) -> None:
    if html:
        Path(html).write_text(site_page(report, top), encoding="utf-8")
    if as_json:
        write_json(report, sys.stdout)
    elif csv_table:
        write_table(report, csv_table, sys.stdout)
    else:
        print(for_stream(site_text(report, top), sys.stdout))
