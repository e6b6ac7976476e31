"""A site that drops timelines after 90 days: its database and a month's report, over five years."""

import os
import time
from dataclasses import replace

from gpueff.admin.report import gather_report
from gpueff.collector.retention import drop_old_timelines
from gpueff.collector.verdicts import refresh_verdicts
from gpueff.settings.load import load_settings
from gpueff.standalone.demo import month as simulated
from gpueff.store.database import open_database, transaction
from gpueff.store.runs import save_run
from tests.rigs.bench.figures import Figure
from tests.rigs.bench.many_runs import make_site

MONTH_S, MONTHS, EARLY = 30 * 86400, 60, 12


def measure(bench):
    config = make_site(bench.scratch / "years", 0)
    config.write_text(config.read_text() + "[collector]\ntimeline_days = 90\n")
    settings, began = load_settings(str(config)), int(time.time()) - MONTHS * MONTH_S
    runs, sizes, report_s = list(simulated.month(began)), {}, {}
    for month in range(1, MONTHS + 1):
        now = began + month * MONTH_S
        with open_database(settings.paths.database, write=True) as db:
            with transaction(db):
                for run in runs:
                    save_run(db, _later(run, month))
                db.execute("DELETE FROM due_history")  # As a pass leaves it.
            refresh_verdicts(db, settings)
            drop_old_timelines(db, settings, 600, now)
        sizes[month] = os.path.getsize(settings.paths.database) / len(runs)
        if month in (EARLY, MONTHS):
            report_s[month] = min(_report_s(settings, now) for _ in range(5))
    at_first, later = (sizes[3] - sizes[1]) / 2, (sizes[MONTHS] - sizes[EARLY]) / (MONTHS - EARLY)
    yield Figure("Database's growth with retention", later, "bytes a run", "without", at_first)
    what = f"A month's report of {len(runs):,} runs, in the fifth year: CPU"
    yield Figure(what, report_s[MONTHS], "s", "the first year", report_s[EARLY], at_most=1.3)


def _report_s(settings, now):
    began_s = time.process_time()
    gather_report(settings, now - MONTH_S, now, "user", None, 10)
    return time.process_time() - began_s


def _later(run, months):
    """The same run that many months on, under other ids."""
    job, shift_s, step = run.job, months * MONTH_S, months * 100_000
    times = {
        name: moment + shift_s
        for name in ("submit", "eligible", "start", "end")
        if (moment := getattr(job, name))
    }
    job_id = job.job_id.replace(str(job.base_id), str(job.base_id + step), 1)
    job = replace(job, job_id=job_id, job_id_raw=job.job_id_raw + step, **times)
    records = [
        replace(each, start=each.start + shift_s, job_id_raw=job.job_id_raw) for each in run.records
    ]
    return replace(run, job=job, records=records)
