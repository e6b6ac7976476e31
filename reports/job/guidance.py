"""A verdict as sentences to read and lines to paste."""

import re
from dataclasses import dataclass

from gpueff.advice.findings import Finding, Verdict
from gpueff.base.layout import paragraph
from gpueff.base.text import printable
from gpueff.reports.job.all_clear import listed
from gpueff.reports.job.sbatch import replaced_options, sbatch_options
from gpueff.reports.job.wording import has_wording, wording_of

_CONDITIONS = {
    "done-when-cancelled": "If the session had done its work when it was cancelled:",
    "goes-on-alike": "If the rest of the run is like this, and it does not fail:",
    "succeeded": "If the run did all its work and did not fail:",
}


@dataclass
class Worded:
    """A finding in words. A site's own mail templates use these fields."""

    code: str
    text: str  # The evidence and one action, as plain sentences on one line.
    brief: str  # For beneath the run's figures, which it does not repeat. It names no old options.
    sbatch: list[str]  # Unquoted.


def worded(verdict: Verdict) -> list[Worded]:
    """Each finding's words, with the options that it replaces and the admins' own note."""
    result = []
    for finding in verdict.findings:
        evidence, advice, brief = wording_of(finding.code).sentences(finding, verdict)
        if note := verdict.notes.get(finding.code):
            advice += [*note.text.split(), f"See {note.link}" if note.link else ""]
        old = _old_options(finding, verdict)
        rest = " ".join(filter(None, advice))
        text, brief = f"{evidence} {rest}", f"{evidence if brief is None else brief} {rest}"
        text += f" The new options replace any {old}." if old else ""
        options = sbatch_options(finding.change) if finding.change else []
        result.append(Worded(finding.code, text.strip(), brief.strip(), options))
    return result


def _old_options(finding: Finding, verdict: Verdict) -> str:
    """The options that the advised ones replace, as in "--gres or --gpus"; empty if none."""
    change = finding.change
    if not change or verdict.from_form:
        return ""
    old = replaced_options(change) + (["GPU --constraint"] if change.drops_gpu_constraint else [])
    return listed(old, "or") if old else ""


def _lead_in(finding: Finding, verdict: Verdict) -> str:
    """The sentence that stands before the options to paste."""
    old = _old_options(finding, verdict)
    if verdict.interactive:
        return (
            f"Next time, leave out any {old}, and use:"
            if old
            else "Next time, start the session with:"
        )
    return f"In your script, delete any {old}, and add:" if old else "Add this to your script:"


def condition_text(verdict: Verdict) -> str:
    """What stands before the findings where the run's success is unknown; otherwise empty."""
    return _CONDITIONS[verdict.condition] if verdict.condition else ""


def meaning(code: str) -> str:
    """A code in a few words; empty for one that another version of gpueff stored."""
    return wording_of(code).MEANING if has_wording(code) else ""


def quoted(option: str) -> str:
    """The option as it is typed in a shell or on an #SBATCH line."""
    name, _, value = printable(option).partition("=")
    if re.fullmatch(r"[\w.:,+-]+", value):
        return f"{name}={value}"
    escaped = re.sub(r'["$`\\]', r"\\\g<0>", value)
    return f'{name}="{escaped}"'


def advice_lines(verdict: Verdict) -> list[str]:
    """The findings and their options, to stand beneath the run's figures."""
    lines: list[str] = []
    # What holds for a failed run too stands before the condition.
    first = next((each for each in verdict.findings if each.rule.needs_success), None)
    for finding, words in zip(verdict.findings, worded(verdict), strict=True):
        lines += [""] if lines else []
        lines += paragraph(condition_text(verdict)) if finding is first else []
        lines += paragraph(words.brief)
        if words.sbatch:
            lines += paragraph(_lead_in(finding, verdict)) + _to_paste(words, verdict)
    return lines


def pasted_lines(verdict: Verdict) -> list[str]:
    """Only the options of `advice_lines`."""
    return [line for finding in worded(verdict) for line in _to_paste(finding, verdict)]


def _to_paste(finding: Worded, verdict: Verdict) -> list[str]:
    options = [quoted(option) for option in finding.sbatch]
    if options and verdict.interactive:
        return ["    " + " ".join(options)]
    # At the margin, because sbatch ignores a pasted line that is indented.
    return [f"#SBATCH {option}" for option in options]
