"""The site report in a terminal."""

from gpueff.base.layout import WIDTH, blocks, flow, paragraph, table
from gpueff.reports.site.headline import costs, headline, period, title
from gpueff.reports.site.hours import shown_parts
from gpueff.reports.site.model import SiteReport
from gpueff.reports.site.sections import notes, sections
from gpueff.reports.site.tables import Column, Section


def site_text(report: SiteReport, top: int) -> str:
    opening = [*paragraph(title(report)), period(report)]
    if not report.total.runs:
        return blocks(opening, paragraph(headline(report)))
    figures = [
        *flow((f"{name}: {hours}" for name, (hours, _) in shown_parts(report).items()), "   "),
        *flow((f"{name}: {text}" for name, text in costs(report).items()), "   "),
    ]
    return blocks(
        opening,
        paragraph(headline(report)),
        figures if report.total.measured and not report.previous else [],  # The trend has them.
        *map(_section, sections(report, top)),
        [line for note in notes(report) for line in paragraph(note)],
    )


def _section(section: Section) -> list[str]:
    # Only a numbered list needs a line for each sentence.
    is_list = section.key == "capacity"
    texts = section.sentences if is_list else [" ".join(section.sentences)]
    lines = [line for text in texts for line in paragraph(text, "  ")]
    for columns in section.tables:
        if shown := [column for column in columns if not column.page_only]:
            lines += [*([""] if lines else []), *_table(shown)]
    return [section.title, *lines] if lines else []


def _table(columns: list[Column]) -> list[str]:
    """The table's lines. If it is too wide, its titles take two."""
    align = "".join(">" if column.is_number else "<" for column in columns)
    body = list(zip(*(column.cells for column in columns), strict=True))
    lines = table([[column.title for column in columns], *body], align, "  ")
    if max(map(len, lines)) <= WIDTH:
        return lines
    titles = [column.title.rpartition(" ")[::2] for column in columns]
    narrow = table([*zip(*titles, strict=True), *body], align, "  ")
    return narrow if max(map(len, narrow)) < max(map(len, lines)) else lines
