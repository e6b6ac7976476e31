"""What is said of a run or an array in which the rules found nothing."""

from collections.abc import Sequence

from gpueff.advice.findings import Verdict
from gpueff.model.run import Run
from gpueff.reports.job.parts import Passage, passage_lines
from gpueff.reports.job.phrases import noun
from gpueff.reports.job.wording import checked_for

_SOUND_STATES = (None, "COMPLETED", "CANCELLED", "PENDING", "RUNNING", "SUSPENDED", "COMPLETING")


def without_findings(verdict: Verdict, runs: Sequence[Run]) -> list[str]:
    return passage_lines(all_clear_passages(verdict, runs))


def all_clear_passages(verdict: Verdict, runs: Sequence[Run]) -> list[Passage]:
    """The all-clear with what was checked, or why there is none. Empty if nothing was judged."""
    if not verdict.thresholds:
        return []
    if failure := _failure(verdict, runs):
        return [Passage([failure], title="It ended early")]
    codes = (threshold.code for threshold in verdict.thresholds)
    checks = list(dict.fromkeys(filter(None, map(checked_for, codes))))
    so_far = " so far" if any(run.job.end is None for run in runs) else ""
    checked = f" gpueff checked for {listed(checks, 'and')}." if checks else ""
    return [Passage([f"No problem found{so_far}.{checked}"], title="Nothing to change")]


def verdict_word(verdict: Verdict, runs: Sequence[Run]) -> str:
    """The same for the list of jobs."""
    if not verdict.thresholds:
        return "not judged"
    if _failure(verdict, runs):
        return "ended early"
    return "fine so far" if any(run.job.end is None for run in runs) else "fine"


def listed(words: Sequence[str], conjunction: str) -> str:
    """As in "a, b or c"."""
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else words[0]


def _failure(verdict: Verdict, runs: Sequence[Run]) -> str | None:
    """What stands in place of an all-clear where the work did not reach its end."""
    subject = "A task" if len(runs) > 1 else f"The {noun(verdict)}"
    # An array's verdict knows nothing of the tasks that failed without a record.
    states = (run.job.state for run in runs if run.job.state not in _SOUND_STATES)
    reason, state = verdict.cut_short or ("state", next(states, None))
    if reason == "timeout" or state == "TIMEOUT":
        return f"{subject} ran into its time limit. Ask for more --time, or save checkpoints."
    if reason == "cancelled":
        return f"{subject} was cancelled early. Look again after a full run."
    if state == "OUT_OF_MEMORY":
        return f"{subject} ran out of RAM, which is not GPU memory. Ask for more with --mem."
    if state not in (None, "FAILED"):
        return f"{subject} ended as {state}. Look again after a full run."
    if reason == "state" and state is None:
        return None
    failed = "had a step that failed" if reason == "failed-step" else "failed"
    return f"{subject} {failed}. The GPU figures do not show why. Look for the error in its output."
