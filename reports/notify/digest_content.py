"""What one user's digest says. Sums come from SQL; only the worst jobs are loaded and judged."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from gpueff.advice.findings import Verdict
from gpueff.advice.outcomes import way_back
from gpueff.base import units
from gpueff.base.text import printable
from gpueff.inventory.model import Inventory
from gpueff.inventory.prices import co2_kg, co2_text, money_text, price_per_gpu_hour
from gpueff.model.job import Job
from gpueff.model.wall_time import wall_s
from gpueff.model.workload import Workload, workload_of
from gpueff.reports.job.guidance import (
    Worded,
    can_fix,
    condition_text,
    fix_command,
    option_lines,
    quoted,
    worded,
)
from gpueff.reports.job.measures import gpus_in_words
from gpueff.reports.notify.links import job_url
from gpueff.reports.notify.message import Letter
from gpueff.reports.notify.render import Templates, job_name
from gpueff.reports.notify.workload_advice import verdict_to_mail
from gpueff.settings.load import Settings
from gpueff.spool.mail import DIGEST, StoredMail
from gpueff.store import mail_due
from gpueff.store.database import Database
from gpueff.store.mail_due import Fold, UserWaste
from gpueff.store.runs import select_runs


@dataclass
class Entry:
    """One line of a digest: a job, an array or a workload."""

    name: str
    job_id: str
    tasks: int  # 0 unless it is an array, of which several runs count.
    repeats: int
    wasted_gpu_hours: float
    avoidable_gpu_hours: float
    worst_id: str | None  # None where it has but one run.
    gpus: str  # These two are of the worst run.
    elapsed_s: float
    findings: list[Worded]
    interactive: bool
    is_wrapped: bool  # From `sbatch --wrap`, so it has no script.
    workload: str | None  # Its name.
    alike_runs: int  # 0 unless several of its latest runs were alike.
    fix: str | None  # The command that writes the advice into its script.
    way_back: list[str]  # If advice hurt it: the sentence on what to edit, then the lines to paste.
    url: str  # Of its page. Empty without [web] url.


def digest_context(
    db: Database, waste: UserWaste, inventory_of: Callable[[str], Inventory], settings: Settings
) -> dict[str, object]:
    folds = mail_due.worst_folds(db, waste.user, settings.notify.jobs_shown)
    job_count = mail_due.job_count(db, waste.user)
    co2 = co2_kg(settings.cost.co2_g_per_kwh, waste.energy_wh)
    wasted_money, avoidable_money = _money(db, waste.user, settings)
    return {
        "cluster": printable(" and ".join(mail_due.clusters_of(db, waste.user))),
        "job_count": job_count,
        "wasted_gpu_hours": waste.wasted_gpu_hours,
        "avoidable_gpu_hours": waste.avoidable_gpu_hours,
        "allocated_gpu_hours": max(waste.allocated_gpu_hours, waste.avoidable_gpu_hours),
        "first_end": waste.first_end,
        "last_end": waste.last_end,
        "wasted_money": wasted_money,
        "avoidable_money": avoidable_money,
        "energy": None if waste.energy_wh is None else units.energy(waste.energy_wh),
        "co2": None if co2 is None else co2_text(co2),
        "entries": [_entry(db, fold, inventory_of, settings) for fold in folds],
        "other_jobs": max(0, job_count - sum(fold.jobs for fold in folds)),
        "other_gpu_hours": waste.wasted_gpu_hours - sum(fold.wasted_gpu_hours for fold in folds),
        "other_avoidable_gpu_hours": (
            waste.avoidable_gpu_hours - sum(fold.avoidable_gpu_hours for fold in folds)
        ),
        "previous": None,
        "last_digest": None,
        "can_snooze": settings.notify.max_snooze_days > 0,
    }


def comparison_context(last: StoredMail) -> dict[str, object]:
    """The variables that tell of the user's last digest. Templates divide by their hours."""
    hours = last.avoidable_gpu_hours or last.wasted_gpu_hours
    return {
        "previous": last if last.wasted_gpu_hours else None,
        "last_digest": replace(last, avoidable_gpu_hours=hours) if hours else None,
    }


def _entry(
    db: Database, fold: Fold, inventory_of: Callable[[str], Inventory], settings: Settings
) -> Entry:
    ((_, worst),) = select_runs(db, "id = ?", [fold.worst_run_id])
    job, inventory = worst.job, inventory_of(worst.job.cluster)
    verdict = verdict_to_mail(db, worst, fold.workload, inventory, settings)
    workload = workload_of(job)
    tasks = mail_due.task_count(db, job) if job.is_array_task else 0
    findings = [_for_mail(finding, verdict) for finding in worded(verdict)]
    if findings and (condition := condition_text(verdict)):
        findings[0].text = f"{condition} {findings[0].text}"
    job_id = str(job.base_id) if fold.runs > 1 else job.job_id
    return Entry(
        name=job_name(_name(job, workload, fold)),
        job_id=job_id,
        tasks=tasks if fold.runs > 1 else 0,
        repeats=fold.jobs - 1,
        wasted_gpu_hours=fold.wasted_gpu_hours,
        avoidable_gpu_hours=fold.avoidable_gpu_hours,
        worst_id=job.job_id if fold.runs > 1 else None,
        gpus=printable(gpus_in_words(worst)),
        elapsed_s=wall_s(worst),
        findings=findings,
        interactive=verdict.interactive,
        is_wrapped=verdict.is_wrapped,
        workload=job_name(workload.label) if workload else None,
        alike_runs=verdict.alike_runs,
        fix=_fix_command(job, workload, verdict),
        way_back=_way_back(verdict),
        url=job_url(settings.web, job_id, job.cluster),
    )


def _for_mail(finding: Worded, verdict: Verdict) -> Worded:
    """The finding for any template. A tool's user has its settings in the text, and no #SBATCH."""
    options = finding.sbatch if verdict.workload_kind in (None, "script", "name") else []
    return replace(finding, text=printable(finding.text), sbatch=list(map(quoted, options)))


def _name(job: Job, workload: Workload | None, fold: Fold) -> str | None:
    """The name by which the user knows the line's jobs."""
    if workload is None or workload.kind == "name":
        return job.name
    return job.name if workload.kind == "script" and fold.jobs == 1 else workload.label


def _fix_command(job: Job, workload: Workload | None, verdict: Verdict) -> str | None:
    if workload and can_fix(verdict, workload, job.command_line_options or ()):
        return fix_command(workload)
    return None


def _way_back(verdict: Verdict) -> list[str]:
    if verdict.withdrawn is None:
        return []
    lead_in, lines = option_lines(way_back(verdict.withdrawn), verdict)
    return [lead_in, *lines] if lines else []


def _money(db: Database, user: str, settings: Settings) -> list[str | None]:
    """What the user's wasted hours cost, and their avoidable ones; None unless all have a price."""
    wasted = avoidable = 0.0
    for *kind, wasted_hours, avoidable_hours in mail_due.waste_by_price(db, user):
        price = price_per_gpu_hour(settings.cost, *kind)
        if price is None:
            return [None, None]
        wasted += price * wasted_hours
        avoidable += price * avoidable_hours
    return [
        money_text(money, settings.cost.currency) if money >= 0.005 else None
        for money in (wasted, avoidable)
    ]


def preview_digests(
    db: Database, inventory: Inventory, settings: Settings
) -> Iterator[tuple[str, Letter]]:
    """Each user and a first digest of all their runs, the worst user first. Sends nothing."""
    mail_due.select_due(db, settings.notify, 0, math.inf)
    templates = Templates(settings)
    for waste in mail_due.waste_by_user(db):
        context = digest_context(db, waste, lambda _: inventory, settings)
        yield waste.user, templates.letter(DIGEST, waste.user, context)
