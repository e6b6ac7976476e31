"""From a script to its diff: finds the advice, edits, asks sbatch, and writes."""

import os
import re
import sys

from gpueff.advice.findings import Verdict
from gpueff.advice.request import Gres, RequestChange
from gpueff.base.errors import GpueffError
from gpueff.base.layout import paragraph
from gpueff.base.log import warn
from gpueff.base.text import printable
from gpueff.model.job import Job
from gpueff.query.lookup import JobId
from gpueff.reports.job.guidance import condition_text, quoted
from gpueff.reports.job.sbatch import sbatch_options
from gpueff.reports.job.wording import wording_of
from gpueff.settings.load import Settings
from gpueff.slurm import command
from gpueff.standalone.fix.advice import Advice, advice_of_job, advice_of_script
from gpueff.standalone.fix.commands import change_commands
from gpueff.standalone.fix.directives import asked_gpus, change_directives
from gpueff.standalone.fix.draft import Draft, Message
from gpueff.standalone.fix.files import as_bytes, read_script, unified_diff, write_script
from gpueff.standalone.fix.header import Header, read_header
from gpueff.standalone.fix.overrides import check_overrides, known_values
from gpueff.standalone.fix.target import GPU_COUNTS, Target


def fix_script(
    settings: Settings, path: str, job_id: JobId | None, cluster: str | None, write: bool
) -> None:
    """Prints the diff on standard output, and all else on standard error."""
    draft = Draft(read_script(path))
    header = read_header(draft)
    _stop_at_obstacles(path, draft, {})
    if not cluster and re.fullmatch(r"(?!all$)[\w.-]+", header.value("clusters")):
        cluster = header.value("clusters")
    if job_id:
        advice = advice_of_job(settings, job_id, cluster)
    else:
        advice = advice_of_script(settings, path, header, cluster)
    job, target = advice.run.job, advice.target(settings)
    if not target.values:
        _say(f"Nothing to change in {path}: its runs give no advice on the request.")
        _say_findings(advice.verdict)
        return
    if not job_id:
        _check_is_as_run(draft, header, target, job)
    edit(draft, header, target)
    check_overrides(draft, header, target, job, os.environ)
    _stop_at_obstacles(path, draft, target.values)
    new = draft.result()
    if new == draft.text:
        has = (
            "is back at its old request"
            if advice.verdict.withdrawn
            else "already follows the advice"
        )
        _say(f"Nothing to change: {path} {has}.")
        return
    _ask_sbatch(settings, new, header, job, target, cluster)
    if not job_id and job.end and os.path.getmtime(path) > job.end + 1:
        draft.remark(None, f"{path} was edited after job {job.job_id}. Is its work still the same?")
    if write:
        if os.stat(path).st_nlink > 1:
            draft.remark(None, f"{path} had hard links. Its other names keep the old text.")
        write_script(path, draft.text, new)
    _say_findings(advice.verdict)
    _print_diff(unified_diff(path, draft.text, new))
    _name_lines(path, draft.remarks)
    if write:
        _say(f"Changed {path}. sbatch accepts it.")
    else:
        _say("sbatch accepts the new script. To apply this change, add --write.")


def advised_diff(name: str, text: str, advice: Advice, settings: Settings) -> str:
    """The diff for a script's text alone. It asks nothing of Slurm, and touches no file."""
    draft, target = Draft(text), advice.target(settings)
    edit(draft, read_header(draft), target)
    _stop_at_obstacles(name, draft, target.values)
    return unified_diff(name, text, draft.result())


def edit(draft: Draft, header: Header, target: Target) -> None:
    """Adds to the draft all that the script's own text needs for the new request."""
    change_commands(draft, header, target, change_directives(draft, header, target))


def _check_is_as_run(draft: Draft, header: Header, target: Target, job: Job) -> None:
    """Refuses a script that asks for more or other GPUs than its runs had: its work may be new."""
    new = target.gres
    types = {(each or "").lower() for each in (target.old_type, new.type if new else None)}
    most = max(job.gpu_count or 0, new.per_node * target.nodes if new else 0)
    for option, gpu_type, count in asked_gpus(header):
        is_other = gpu_type and target.old_type and gpu_type.lower() not in types
        is_more = job.gpu_count and count > most
        if (is_other or is_more) and option.name not in job.command_line_options:
            draft.refuse(
                option.start,
                f"Job {job.job_id} had other GPUs than this. Run the script again first, "
                f"or add --job {job.job_id} to use that job's advice.",
            )


def _stop_at_obstacles(path: str, draft: Draft, values: dict[str, str]) -> None:
    if not draft.obstacles:
        return
    _name_lines(path, draft.obstacles)
    advice = f". The advice is: {_options(values)}" if values else ""
    raise GpueffError(f"nothing was written{advice}")


def _options(values: dict[str, str]) -> str:
    return " ".join(quoted(f"--{name}={value}") for name, value in values.items() if value)


def _ask_sbatch(
    settings: Settings, script: str, header: Header, job: Job, target: Target, cluster: str | None
) -> None:
    """Raises unless sbatch would take the script, with what its last run was given besides."""
    known = known_values(job)
    given = [f"--{name}={known[name]}" for name in job.command_line_options if name in known]
    if job.gpu_count and {"gres", *GPU_COUNTS} & set(job.command_line_options):
        same = Gres(target.old.gpu_type, job.gpu_count // target.nodes)
        given += [] if asked_gpus(header) else sbatch_options(RequestChange(gres=same))
    given += [f"--clusters={cluster}"] if cluster else []
    os.environ["GPUEFF_QUIET"] = "1"  # This is no submission to print a note for.
    try:
        command.run(settings.slurm, "sbatch", "--test-only", *given, stdin=script)
    except command.SlurmError as error:
        raise GpueffError(
            f"nothing was written: the script with {_options(target.values)} did not pass "
            f"`sbatch --test-only`. {error}"
        ) from None


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _say_findings(verdict: Verdict) -> None:
    if verdict.withdrawn:
        _say("The earlier advice hurt this work, and is withdrawn. This is the way back.")
        return
    texts = [condition_text(verdict)]
    for finding in verdict.findings:
        evidence, advice, _ = wording_of(finding.code).sentences(finding, verdict)
        texts.append(" ".join([evidence, *advice]))
    for text in filter(None, texts):
        print(*paragraph(text), sep="\n", file=sys.stderr)


def _name_lines(path: str, messages: list[Message]) -> None:
    for message in sorted(dict.fromkeys(messages), key=lambda message: message.line or 0):
        warn(f"{path}, line {message.line}: {message.text}" if message.line else message.text)


def _print_diff(diff: str) -> None:
    if sys.stdout.isatty():  # A script may hold escapes. Elsewhere, patch needs every byte.
        diff = "".join(char if char in "\t\n" else printable(char) for char in diff)
    sys.stdout.buffer.write(as_bytes(diff))
    sys.stdout.flush()
