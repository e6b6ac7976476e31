"""The site report in a terminal."""

from gpueff.base.layout import blocks, flow, paragraph, table
from gpueff.base.units import gpu_hours
from gpueff.reports.site import sections as content
from gpueff.reports.site.model import SiteReport
from gpueff.reports.site.tables import Section


def site_text(report: SiteReport, top: int) -> str:
    opening = [*paragraph(content.title(report)), content.period(report)]
    if not report.total.runs:
        return blocks(opening, [content.headline(report)])
    parts = content.parts(report, report.total).items()
    figures = [
        *flow((f"{name}: {gpu_hours(hours)}" for name, hours in parts), "   "),
        *flow((f"{name}: {text}" for name, text in content.costs(report).items()), "   "),
    ]
    return blocks(
        opening,
        paragraph(content.headline(report)),
        figures if report.total.measured else [],
        *map(_section, content.sections(report, top)),
        [line for note in content.notes(report) for line in paragraph(note)],
    )


def _section(section: Section) -> list[str]:
    lines = [section.title]
    for sentence in section.sentences:
        lines += paragraph(sentence, "  ")
    for columns in section.tables:
        shown = [column for column in columns if not column.page_only]
        rows = list(zip(*([column.title, *column.cells] for column in shown), strict=True))
        align = "".join(">" if column.is_number else "<" for column in shown)
        if len(lines) > 1:
            lines.append("")
        lines += table(rows, align, "  ")
    return lines
