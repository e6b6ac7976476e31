"""The demo's screens, with a few words between them."""

from gpueff.base.layout import WIDTH, blocks, paragraph
from gpueff.model.comment import text_comment
from gpueff.query.judged import Group
from gpueff.reports.job.listing import job_table
from gpueff.reports.job.report import group_report
from gpueff.settings.load import Settings

SIMULATED = "These GPUs, jobs and users are simulated; recorder, store and advice are real."


def tour(groups: list[Group], mail: str | None, settings: Settings) -> str:
    first = groups[0].runs[0].job
    others = ", ".join(group.runs[0].job.job_id for group in groups[1:])
    return blocks(
        paragraph(SIMULATED),
        _title(f"After a job, {first.user} types: gpueff {first.job_id}"),
        [group_report(groups[0], settings)],
        _title(f"Slurm keeps the figures too: sacct -j {first.job_id} -o AdminComment"),
        paragraph(text_comment(groups[0].runs[0])),
        _title("Recent jobs, of other kinds too: gpueff --allusers"),
        job_table(groups, first.user or ""),
        _title(f"The mail that {first.user} would get") if mail else [],
        (mail or "").splitlines(),
        _title("All of that was simulated. There is more to try"),
        [
            f"gpueff demo JOBID           another job in full: {others}",
            "gpueff demo --html a.html   the reports with charts, as a web page",
            "gpueff demo --site-report   what an admin sees",
            "gpueff watch --demo         a running job, live",
        ],
    )


def _title(text: str) -> list[str]:
    return [f"== {text} ".ljust(WIDTH, "=")]
