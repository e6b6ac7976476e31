"""What the first run after a changed request says by itself, and the way back from bad advice."""

from dataclasses import replace

from gpueff.advice.briefs import agree, brief_of, same_gpus, submit_order
from gpueff.advice.findings import Verdict
from gpueff.advice.outcome import cut_short
from gpueff.advice.outcomes import Change, change_of, summed, tally, usual, way_back
from gpueff.advice.workload import judge_in_workload
from gpueff.base import units
from gpueff.inventory.model import Inventory
from gpueff.model.history import GivenAdvice, History, RunBrief
from gpueff.model.run import Run
from gpueff.model.workload import Workload
from gpueff.reports.job import difference
from gpueff.reports.job.guidance import fix_command, fix_offer, option_lines, pasted_lines
from gpueff.reports.job.parts import Passage, passage_lines
from gpueff.settings.load import Settings

_HARMS = {
    "failed": "failed with it",
    "out-of-memory": "ran out of memory with it",
    "timeout": "ran into its time limit with it",
    "slow": "ran far longer with it than expected",
}
_WAIT_NEWS_S = 60


def change_passages(
    run: Run, history: History | None, verdict: Verdict, settings: Settings
) -> list[Passage]:
    """What a change gave or cost, to stand before the advice. Empty for most runs."""
    if history is None:
        return []
    job, said = run.job, []
    if job.end is not None and run.is_recorded:
        own = (b for b in history.runs if (b.job_id_raw, b.start) == (job.job_id_raw, job.start))
        brief = next(own, None) or brief_of(run, Inventory(job.cluster), settings)
        if change := change_of(brief, history, settings):
            said = _first_run(brief, change, history.workload)
    return said + withdrawn_passages(verdict, history.workload)


def array_change_passages(
    array_id: int, history: History | None, verdict: Verdict, settings: Settings
) -> list[Passage]:
    """Like `change_passages`, for all of an array's tasks that have ended."""
    if history is None:
        return []
    tasks, said = [each for each in history.runs if each.submission == str(array_id)], []
    if tasks and (change := change_of(min(tasks, key=submit_order), history, settings)):
        said = _first_array(tasks, change, history)
    return said + withdrawn_passages(verdict, history.workload)


def _first_array(tasks: list[RunBrief], change: Change, history: History) -> list[Passage]:
    last, first, advice = change.before[-1], min(tasks, key=submit_order), change.followed
    if not (differs := difference.request_difference(last, first)):
        return []
    text = f"This array of {history.workload.label} had {differs} as before."
    if advice:
        text += " That follows the advice."
        shown = summed(tally(history, advice, task) for task in tasks)
        if shown.runs and advice.usual_elapsed_s:
            pace = f"ran {shown.elapsed_s / shown.runs / advice.usual_elapsed_s:.1f} times as long"
            saved = shown.saved_gpu_hours or 0
            if saved > 0 and difference.same_card(last, first):
                pace = f"saved {units.gpu_hours(saved)} card-hours, and {pace}"
            text += f" {units.counted(shown.runs, 'finished task')} {pace}."
    return _with_comparison(text, last.submission, first.submission)


def _with_comparison(text: str, before: str, after: str) -> list[Passage]:
    pointer = f"Side by side: gpueff compare {before} {after}"
    return [Passage([text, pointer], title="The request has changed")]


def judge_ending_run(
    run: Run, history: History, inventory: Inventory, settings: Settings, unread_s: float
) -> tuple[Verdict, list[str]]:
    """The verdict and the change's lines for a job's own summary, which Slurm tells no state."""
    verdict = judge_in_workload(run, history, inventory, settings, unread_s)
    brief, workload = brief_of(run, inventory, settings), history.workload
    shows_error = brief.out_of_memory or cut_short(run.job, settings.advice)
    assumes_success = not (brief.is_whole or shows_error)
    brief.is_whole, brief.failed = not shows_error, bool(run.job.exit_status)
    # A job's environment does not tell how many shares it has, and may be wrong about its RAM.
    change = None if run.job.gpu_shares else change_of(brief, history, settings)
    if not change or not (change.followed or _has_other_gpus_or_cpus(change.before[-1], brief)):
        return verdict, withdrawn_lines(verdict, workload)
    advice = change.followed
    if advice and change.harm and not verdict.withdrawn:
        verdict.withdrawn = replace(advice, harm=change.harm, status_job_id=brief.job_id)
        verdict.findings = [replace(each, change=None) for each in verdict.findings]
    back = withdrawn_passages(verdict, workload)
    if advice and shows_error and not (back or pasted_lines(verdict)):
        lead_in, options = option_lines(way_back(advice), verdict)
        back = [Passage(["If the new request is the cause, go back.", lead_in], options)]
    return verdict, passage_lines(_first_run(brief, change, workload, assumes_success) + back)


def _has_other_gpus_or_cpus(before: RunBrief, run: RunBrief) -> bool:
    return not (same_gpus(before, run) and agree((before.request.cpus, run.request.cpus)))


def _first_run(
    run: RunBrief, change: Change, workload: Workload, assumes_success: bool = False
) -> list[Passage]:
    """What differs from the runs before, and what that gave."""
    last = change.before[-1]
    if not (differs := difference.request_difference(last, run)):
        return []
    advised = " That follows the advice." if change.followed else ""
    sentences = [f"This run of {workload.label} had {differs} as before.{advised}"]
    if change.slowdown is not None:
        subject = "If it did all its work, it" if assumes_success else "It"
        sentences += [f"{subject} {run_result(run, change)}.", _wait(run, change)]
    elif not run.is_whole:
        sentences.append(f"It {difference.how_it_ended(run)}, so it shows no saving.")
    elif any(each.is_whole for each in change.before):
        sentences.append("It seems to have done other work, so its hours cannot be compared.")
    else:
        sentences.append(f"It finished, and job {last.job_id} did not.")
    return _with_comparison(" ".join(sentences), last.job_id, run.job_id)


def run_result(run: RunBrief, change: Change) -> str:
    """As in "saved 5.0 card-hours (83%), and ran 1.2 times as long"."""
    last, advice, saved = change.before[-1], change.followed, change.given_back_gpu_hours
    hours = usual(each.card_hours for each in change.before if each.is_whole)
    if difference.same_card(last, run):  # The site report counts the same saving.
        hours = None if saved is None else saved + (run.card_hours or 0)
    elapsed_s = round((run.elapsed_s or 0) / change.slowdown) if change.slowdown else last.elapsed_s
    text = difference.result(replace(last, elapsed_s=elapsed_s, card_hours=hours), run)
    if advice and advice.slowdown and advice.slowdown >= 1 + difference.SAME_SHARE:
        return f"{text}. The advice said up to {advice.slowdown:.1f} times as long"
    return text


def _wait(run: RunBrief, change: Change) -> str:
    before_s = usual(each.wait_s for each in change.before)
    if run.wait_s is None or before_s is None:
        return ""
    if max(run.wait_s, before_s) < 2 * min(run.wait_s, before_s) + _WAIT_NEWS_S:
        return ""
    return f"It waited {units.rough_time(run.wait_s)} to start, not {units.rough_time(before_s)}."


def withdrawn_lines(verdict: Verdict, workload: Workload | None) -> list[str]:
    return passage_lines(withdrawn_passages(verdict, workload))


def withdrawn_passages(verdict: Verdict, workload: Workload | None) -> list[Passage]:
    """That the advice which this request follows has hurt, and the way back. Else nothing."""
    if (advice := verdict.withdrawn) is None:
        return []
    said, command = [f"{withdrawn_text(advice)} Go back to the old request."], ""
    if workload and workload.kind == "script" and not verdict.interactive:
        said.append(fix_offer(workload))
        command = fix_command(workload)
    lead_in, options = option_lines(way_back(advice), verdict)
    return [Passage([*said, lead_in], options, "Change back", command)]


def withdrawn_text(advice: GivenAdvice) -> str:
    what = f"to use {units.with_article(advice.gpu)}" if advice.gpu else "to request less"
    harm = _HARMS[advice.harm or "failed"]
    return f"The advice {what} is withdrawn: job {advice.status_job_id} {harm}."
