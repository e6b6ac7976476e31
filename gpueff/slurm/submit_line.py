"""The workload that sacct's SubmitLine shows. No value or argument in the line is kept.

The line is sbatch's arguments joined by spaces, so a space in a value or a path is ambiguous.
"""

import functools
import os
import re
from typing import NamedTuple

from gpueff.model.job import Job
from gpueff.model.job_names import ON_DEMAND, SNAKEMAKE_RUN, TEMPORARY, stem, without_counters
from gpueff.model.workload import Workload, named_workload, new_workload, script_workload
from gpueff.slurm.sbatch_options import Option, parse_options

_SPACE = "\0"  # Stands for a space that is known to lie inside an argument.
_MAX_WORDS = 300  # Before the script. More is a command or a long text.
_FREE_TEXT = frozenset(
    (None, "bb", "bbf", "chdir", "comment", "constraint", "container", "export")
) | {"export-file", "extra", "input", "job-name", "mail-user", "nodefile"}
_SHELL_ENDINGS = (".sh", ".bash", ".zsh", ".csh", ".slurm", ".slrm", ".sl", ".sbatch", ".batch")
_JOB_ENDINGS = (*_SHELL_ENDINGS, ".sb", ".job", ".sub", ".submit", ".pbs", ".qsub", ".srun")
_SCRIPT_ENDINGS = (*_JOB_ENDINGS, ".py", ".run", ".cmd", ".script")
_PATH_STARTS = ("/", "./", "../")

_Values = dict[str, str]  # Of options, by long name.


class Submission(NamedTuple):
    workload: Workload | None
    options: tuple[str, ...]  # Long names only.


@functools.lru_cache(maxsize=256)  # An array's tasks share their line.
def read_submission(
    cluster: str, uid: int, name: str, line: str, work_dir: str, component: int = 0
) -> Submission:
    """The workload of a job with that name, submit line and working directory."""
    options, typed = _options_and_script(line, name, work_dir)
    values = {each.name: (each.value or "").replace(_SPACE, " ") for each in options if each.name}
    workload = _workload(cluster, uid, name, typed, work_dir, values, component)
    return Submission(workload, tuple(values))


def command_workload(job: Job, command: str, work_dir: str, comment: str) -> Workload | None:
    """The workload of a job as squeue shows it. `command` is a batch job's script, or empty."""
    if job.uid is None or not job.name:
        return None
    _, typed = _options_and_script(f"sbatch {command}", job.name, work_dir)
    values = {"comment": comment}
    return _workload(job.cluster, job.uid, job.name, typed, work_dir, values, job.component)


def _workload(
    cluster: str, uid: int, name: str, typed: str, work_dir: str, values: _Values, component: int
) -> Workload | None:
    script = os.path.basename(typed)
    if rule := _snakemake_rule(name, values.get("comment", "")):
        return new_workload(cluster, uid, "snakemake", f"{rule} {work_dir}", rule, component)
    if script == ".command.run":
        process = name.removeprefix("nf-").partition("_(")[0]
        process = process if name.startswith("nf-") else stem(process) or "nextflow"
        return new_workload(cluster, uid, "nextflow", process, process, component)
    if re.fullmatch(r"\.?submission_file_[0-9a-f]+\.sh", script):
        folder = without_counters(os.path.dirname(os.path.join(work_dir, typed)))
        label = stem(name)  # Unnamed jobs are told apart by the folder of their logs.
        return new_workload(cluster, uid, "submitit", label or folder, label or "submitit")
    if _is_lasting(typed, name) and (directory := _directory(typed, work_dir, values)):
        return script_workload(cluster, uid, os.path.join(directory, typed), component)
    return named_workload(cluster, uid, name, component)


def _snakemake_rule(name: str, comment: str) -> str | None:
    """The rule, for a job of the Slurm executor, which names all jobs by the id of its own run."""
    rule = re.fullmatch(r"rule_(\w+?)(_wildcards_.*)?", comment, re.DOTALL)
    return rule[1] if rule and SNAKEMAKE_RUN.search(name) else None


def _is_lasting(typed: str, name: str) -> bool:
    """Whether a path is that of a script that its user keeps, not a pipe or one made for a run."""
    script = os.path.basename(typed)
    is_made = TEMPORARY.fullmatch(script) or script.startswith("snakejob.")
    is_pipe = typed.startswith(("/dev/stdin", "/dev/fd/", "/proc/"))
    return bool(script) and not (is_made or is_pipe or ON_DEMAND.search(name))


def _directory(typed: str, work_dir: str, values: _Values) -> str:
    """Where sbatch was run, or what must stand for that; empty if unknown."""
    if typed.startswith("/"):
        return "/"
    if "chdir" not in values:
        return work_dir
    below = os.path.normpath(values["chdir"])
    if below == ".":
        return work_dir
    if not below.startswith("/") and os.path.normpath(work_dir).endswith(f"/{below}"):
        return os.path.normpath(work_dir).removesuffix(below)
    # Slurm keeps no other directory. One that is made for each run must not split the workload.
    parent, last = os.path.split(os.path.normpath(work_dir))
    return work_dir and os.path.join(parent, without_counters(last))


def _options_and_script(line: str, name: str, work_dir: str) -> tuple[list[Option], str]:
    """sbatch's own options, and its script's path as typed; empty where none is sure."""
    if not os.path.basename(line.partition(" ")[0]).startswith("sbatch"):
        return [], ""
    for known in (work_dir, name):
        if " " in known.strip():
            line = line.replace(known, known.replace(" ", _SPACE))
    words, name = line.split(" ", _MAX_WORDS)[:_MAX_WORDS], name.replace(" ", _SPACE)
    options: list[Option] = []
    index = 1
    while True:
        more, index = parse_options(words, start=index)
        options += more
        names = [each.name for each in options] if more else []
        if "wrap" in names:  # What follows may be the command's.
            return options[: names.index("wrap") + 1], ""
        if index >= len(words):
            return options, ""
        if words[index] != ":" and (script := _script_at(words, index, options, name)):
            return options, script.replace(_SPACE, " ")
        index += 1


def _script_at(words: list[str], index: int, options: list[Option], name: str) -> str:
    """The script whose path begins at that word; empty if the word may be part of a value."""
    word, last = words[index], options[-1] if options else None
    if os.path.basename(word) == name:  # Slurm names a job after its script.
        return word
    if last and _may_go_on(last, name):
        return _script_after_text(words, index, name)
    return word if word.endswith(_SCRIPT_ENDINGS) else _spaced_path(words, index, name) or word


def _may_go_on(option: Option, name: str) -> bool:
    """Whether the next word can be more of the option's value."""
    if option.name in ("output", "error"):
        return not re.search(r"\.(out|err|log|txt)$|%[jaA]$|^/dev/null$", option.value or "")
    return option.name in _FREE_TEXT and (option.name, option.value) != ("job-name", name)


def _script_after_text(words: list[str], index: int, name: str) -> str:
    """Like `_script_at`. Such text can be a secret, so a word must look like a script."""
    word, later = words[index], words[index + 1 :]
    if any(each.partition("=")[0] == "--wrap" for each in later):
        return ""
    if word.startswith(_PATH_STARTS) and (path := _spaced_path(words, index, name)):
        return path
    if "=" in os.path.basename(word) or (name.endswith(_SCRIPT_ENDINGS) and _names(later, name)):
        return ""
    return word if word.endswith(_SCRIPT_ENDINGS) or word.startswith(("./", "../")) else ""


def _names(words: list[str], name: str) -> bool:
    return any(os.path.basename(word) == name for word in words)


def _spaced_path(words: list[str], index: int, name: str) -> str:
    """The path with spaces that begins at that word, if the next few words end like one."""
    if words[index].endswith(_SCRIPT_ENDINGS):
        return ""
    for last, word in enumerate(words[index + 1 : index + 6], index + 1):
        if word.startswith(("-", *_PATH_STARTS)):
            break
        # More words in the base name could be a script's arguments, and must stay out of a label.
        is_ending = word.endswith(_JOB_ENDINGS) and ("/" in word or last == index + 1)
        if is_ending or ("/" in word and os.path.basename(word) == name):
            return " ".join(words[index : last + 1])
    return ""
