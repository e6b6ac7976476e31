"""The reader's jobs, under the workloads that are worth changing."""

import time
from collections import Counter
from dataclasses import dataclass

from flask import Blueprint, render_template, request

from gpueff.advice.rules import CODES
from gpueff.base.units import DAY_S
from gpueff.inventory.published import published_clusters
from gpueff.query.absence import Absences
from gpueff.query.long_lists import ListedJob
from gpueff.query.names import is_named
from gpueff.query.user_period import UserPeriod
from gpueff.reports.charts.tones import tone
from gpueff.reports.job.listing import Cells, cells_of, legend, listed_job, total_text
from gpueff.reports.job.status import HOW_TO_RECORD
from gpueff.reports.job.wording import label
from gpueff.reports.job.workload_summary import WorkloadSummary, most_wasteful_first, summarized
from gpueff.reports.web import lists
from gpueff.reports.web.errors import WITHOUT_SLURM
from gpueff.reports.web.source import Source, current_source
from gpueff.settings.load import Settings
from gpueff.slurm.command import NoSlurmError

blueprint = Blueprint("my_jobs", __name__)

_MOST_JUDGED = 10
_MOST_CARDS = 3
_LONGEST_NAME = 200


@dataclass
class Filter:
    name: str
    finding: str  # A word of the column Advice.
    days: int
    cluster: str | None

    def has_name(self, name: str) -> bool:
        """Whether the name holds the text, or fits its wildcards."""
        return self.name.casefold() in name.casefold() or is_named(name, self.name)

    def has_finding(self, word: str) -> bool:
        return self.finding in ("", word)


@blueprint.get("/")
def show() -> tuple[str, int]:
    source = current_source()
    chosen = _asked_filter(source)
    workloads: list[WorkloadSummary] = []
    workload_days, left_out = lists.usual_days(source.settings), 0
    period = source.period(source.uid, chosen.days, chosen.cluster)
    if (lists.asked_number("page") or 1) == 1:
        # Whatever the period, advice must suit all the runs of `workload_days`.
        is_same = chosen.days == workload_days
        whole = period if is_same else source.period(source.uid, workload_days, chosen.cluster)
        workloads, left_out = _workloads(whole, chosen, source.settings)
    cards = [each for each in workloads if each.is_worth_changing]
    cards = sorted(cards, key=lambda each: not each.verdict.withdrawn)[:_MOST_CARDS]

    listed = period.jobs(listed_job)
    rows, jobs, words = _filtered(listed, chosen)
    page = lists.asked_page(rows)
    lacks_hooks = not listed and source.settings.file is None
    html = render_template(
        "web/templates/my_jobs.html",
        chosen=chosen,
        day_choices=lists.day_choices(source.settings, chosen.days),
        workload_days=workload_days,
        clusters=published_clusters(source.settings),
        words=words,
        cards=cards,
        others=[each for each in workloads if not any(each is card for card in cards)],
        left_out=left_out,
        page=page,
        has_jobs=bool(listed),
        total=total_text(jobs),
        legend=legend([" ".join(cells) for _, cells in page.items]),
        how_to_record=HOW_TO_RECORD if lacks_hooks or any(job.can_record for job in jobs) else "",
        counts_gpus=not lacks_hooks or Absences(source.settings).counts_gpus,
        failure=period.failure,
        without_slurm=WITHOUT_SLURM if isinstance(period.failure, NoSlurmError) else "",
        tone=tone,
    )
    return html, 503 if period.failure else 200


def _asked_filter(source: Source) -> Filter:
    name, finding = (request.args.get(key, "").strip() for key in ("name", "finding"))
    return Filter(
        name[:_LONGEST_NAME],
        label(finding) if finding in CODES else finding[:_LONGEST_NAME],
        lists.asked_days() or lists.usual_days(source.settings),
        lists.asked_cluster(),
    )


def _workloads(
    period: UserPeriod, chosen: Filter, settings: Settings
) -> tuple[list[WorkloadSummary], int]:
    """Those that the filter lets through, and how many more were not judged."""
    judged, left_out = period.workloads(lambda each: chosen.has_name(each.label), _MOST_JUDGED)
    since = time.time() - chosen.days * DAY_S
    found = (summarized(each, settings, with_runs=True) for each in judged)
    kept = (e for e in found if e.last.end >= since and chosen.has_finding(e.advice_word))
    return most_wasteful_first(kept), left_out


def _filtered(
    listed: list[ListedJob], chosen: Filter
) -> tuple[list[tuple[int | None, Cells]], list[ListedJob], Counter[str]]:
    """The chosen lines, newest first; their jobs; and how many lines each Advice would give."""
    rows: list[tuple[int | None, Cells]] = []
    jobs, words = [], Counter[str]()
    for job in reversed(listed):
        count = len(rows)
        for line in reversed(job.lines):
            cells = cells_of(line)
            if chosen.has_name(cells.name):
                words[cells.advice] += 1
                if chosen.has_finding(cells.advice):
                    rows.append((line.start, cells))
        if len(rows) > count:
            jobs.append(job)
    return rows, jobs, words
