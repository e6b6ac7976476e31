"""A verdict as sentences to read and lines to paste."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from gpueff.advice.findings import Verdict
from gpueff.advice.request import RequestChange
from gpueff.base.text import printable
from gpueff.model.workload import Workload
from gpueff.reports.job.all_clear import listed
from gpueff.reports.job.parts import Passage, passage_lines
from gpueff.reports.job.sbatch import replaced_options, sbatch_options
from gpueff.reports.job.tool_terms import tool_advice
from gpueff.reports.job.wording import has_wording, label, wording_of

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
    lead_in: str = ""  # What stands between `brief` and `paste`.
    paste: list[str] = field(default_factory=list)  # `sbatch`, in the terms of the user's tool.


def worded(verdict: Verdict) -> list[Worded]:
    """Each finding's words, with the options that it replaces and the admins' own note."""
    result = []
    for finding in verdict.findings:
        evidence, advice, brief = wording_of(finding.code).sentences(finding, verdict)
        if note := verdict.notes.get(finding.code):
            advice += [*note.text.split(), f"See {note.link}" if note.link else ""]
        rest = " ".join(filter(None, advice))
        text, brief = f"{evidence} {rest}", f"{evidence if brief is None else brief} {rest}"
        words = Worded(finding.code, text.strip(), brief.strip(), [])
        if change := finding.change:
            words.text += _what_it_replaces(change, verdict)
            words.sbatch = sbatch_options(change)
            words.lead_in, words.paste = option_lines(change, verdict)
        result.append(words)
    return result


def _old_options(change: RequestChange, verdict: Verdict) -> str:
    """The options that the advised ones replace, as in "--gres or --gpus"; empty if none."""
    if verdict.from_form:
        return ""
    old = replaced_options(change) + (["GPU --constraint"] if change.drops_gpu_constraint else [])
    return listed(old, "or") if old else ""


def _what_it_replaces(change: RequestChange, verdict: Verdict) -> str:
    if tool := tool_advice(verdict.workload_kind, change):
        delete = f" delete any {listed(tool.old, 'or')}, and" if tool.old else ""
        settings = "; ".join(line.strip(" ,") for line in tool.lines)
        return f" {tool.place},{delete} set {settings}." if settings else ""
    old = _old_options(change, verdict)
    return f" The new options replace any {old}." if old else ""


def option_lines(change: RequestChange, verdict: Verdict) -> tuple[str, list[str]]:
    """The sentence that says what to edit, and the lines to paste, in the user's own terms."""
    options = [quoted(option) for option in sbatch_options(change)]
    if not options:
        return "", []
    if tool := tool_advice(verdict.workload_kind, change):
        delete = f" delete any {listed(tool.old, 'or')}, and" if tool.old else ""
        return f"{tool.place},{delete} set:", tool.lines
    old = _old_options(change, verdict)
    if verdict.interactive or verdict.is_wrapped:
        start = "start the session with" if verdict.interactive else "give sbatch"
        lead_in = f"leave out any {old}, and use" if old else start
        return f"Next time, {lead_in}:", ["    " + " ".join(options)]
    lead_in = f"In your script, delete any {old}, and add:" if old else "Add this to your script:"
    # At the margin, because sbatch ignores a pasted line that is indented.
    return lead_in, [f"#SBATCH {option}" for option in options]


def _overriding(verdict: Verdict, command_line_options: Sequence[str]) -> list[str]:
    """The options on sbatch's command line that would undo the advised lines in the script."""
    touched = []
    for change in filter(None, (finding.change for finding in verdict.findings)):
        touched += [option.partition("=")[0] for option in sbatch_options(change)]
        touched += replaced_options(change)
        touched += ["--constraint"] if change.drops_gpu_constraint else []
    given = (f"--{name}" for name in command_line_options)
    return [name for name in given if any(fnmatchcase(name, pattern) for pattern in touched)]


def can_fix(
    verdict: Verdict, workload: Workload | None, command_line_options: Sequence[str] = ()
) -> bool:
    """Whether `gpueff fix` has a script, and advice that it can write into it."""
    if workload is None or workload.kind != "script" or verdict.interactive:
        return False
    if verdict.condition == "goes-on-alike":  # It reads finished runs only.
        return False
    has_options = any(each.change and sbatch_options(each.change) for each in verdict.findings)
    return has_options and not _overriding(verdict, command_line_options)


def fix_command(workload: Workload) -> str:
    return "gpueff fix " + shlex.quote(re.sub("^-", "./-", printable(workload.label)))


def fix_offer(workload: Workload) -> str:
    """The line that stands above the options to paste."""
    return f"Run `{fix_command(workload)}`. Or do it by hand:"


def _about_script(
    verdict: Verdict, workload: Workload | None, command_line_options: Sequence[str]
) -> str:
    """How to get the options into the script, beyond pasting them; empty if there is none."""
    if workload and can_fix(verdict, workload, command_line_options):
        return fix_offer(workload)
    if (workload and workload.kind not in ("script", "name")) or "wrap" in command_line_options:
        return ""
    if given := _overriding(verdict, command_line_options):
        return f"Your sbatch command overrides the script. Take out {listed(given, 'and')} there."
    return ""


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


def advice_lines(
    verdict: Verdict, workload: Workload | None = None, command_line_options: Sequence[str] = ()
) -> list[str]:
    return passage_lines(advice_passages(verdict, workload, command_line_options))


def advice_passages(
    verdict: Verdict, workload: Workload | None = None, command_line_options: Sequence[str] = ()
) -> list[Passage]:
    """The findings and their options, to stand beneath the run's figures."""
    passages = []
    # What holds for a failed run too stands before the condition.
    first = next((each for each in verdict.findings if each.rule.needs_success), None)
    about_script = _about_script(verdict, workload, command_line_options)
    is_fixable = can_fix(verdict, workload, command_line_options)
    command = fix_command(workload) if workload and is_fixable else ""
    all_words = worded(verdict)
    for finding, words in zip(verdict.findings, all_words, strict=True):
        text = words.brief
        if finding is verdict.findings[0] and workload and verdict.alike_runs > 1:
            name = printable(workload.label)
            text += f" The last {verdict.alike_runs} runs of {name} were alike."
        said = [condition_text(verdict), text] if finding is first and verdict.condition else [text]
        note = verdict.notes.get(finding.code)
        passage = Passage(said, title=_title(finding.code), link=(note and note.link) or "")
        if not words.paste:
            passages.append(passage)
        elif about_script:
            how = Passage([about_script, words.lead_in], words.paste, command=command)
            passages += [passage, how]
            about_script = ""
        else:
            passages.append(passage._replace(paragraphs=[*said, words.lead_in], paste=words.paste))
    return passages


def _title(code: str) -> str:
    words = label(code)
    return words[0].upper() + words[1:]


def pasted_lines(verdict: Verdict) -> list[str]:
    """Only the options of `advice_lines`."""
    return [line for finding in worded(verdict) for line in finding.paste]
