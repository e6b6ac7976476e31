"""What the first run after a changed request says by itself."""

from gpueff.advice.findings import Verdict
from gpueff.base.layout import paragraph
from gpueff.model.history import History
from gpueff.model.run import Run
from gpueff.settings.load import Settings


def change_lines(
    run: Run, history: History | None, verdict: Verdict, settings: Settings
) -> list[str]:
    """What the change gave or cost, to stand before the advice. Empty for most runs."""
    given = history.advice if history else []
    if any(each.harm and each.status_job_id == run.job.job_id for each in given):
        return paragraph("The advice hurt this job, and is withdrawn. Use the old request.")
    return []
