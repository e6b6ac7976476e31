"""Mends the srun lines among a script's commands, and finds what else relies on the old request."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from gpueff.slurm.sbatch_options import SRUN, parse_options
from gpueff.standalone.fix.draft import Draft, Word, written
from gpueff.standalone.fix.header import Header
from gpueff.standalone.fix.shell import Command, commands_of
from gpueff.standalone.fix.srun import concerns_step, has_own_variable, mend_options
from gpueff.standalone.fix.target import Target

_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "{")
# These run the words that follow them,
_WRAPPERS = ("srun", "time", "env", "exec", "nohup", "nice", "timeout", "command", "stdbuf", "eval")
# and these only show them.
_PRINTERS = ("echo", "printf", "grep", "logger", ":")
_ASSIGNMENT = re.compile(r"(\w+)\+?=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$\{?(\w+)")
_PROCESSES = re.compile(r"--(?:nproc[-_]per[-_]node|num[-_]processes|num_gpus)[= ](\d+)\b")
_NESTED_SRUN = re.compile(r"(\$\(|`)[^)`]{0,500}srun")
_MAX_NESTING = 3


def change_commands(draft: Draft, header: Header, target: Target, removed: set[str]) -> None:
    """Adds the edits to the draft. `removed` names the options that the script no longer has."""
    interpreter = map(os.path.basename, draft.text.partition("\n")[0][2:].split())
    if not any(word in _SHELLS for word in interpreter):
        _check_other_language(draft, target)
        return
    commands = commands_of(draft.text)
    _Steps(draft, header, target, commands).mend()
    for command in commands:
        if _program(command.words) not in _PRINTERS:
            _check_variables(draft, command, removed)
            _check_gpu_numbers(draft, command, target)


def _program(words: list[Word]) -> str:
    names = (each.text for each in words if not _ASSIGNMENT.match(each.text))
    return os.path.basename(next((name for name in names if name not in _KEYWORDS), ""))


class _Steps:
    """Finds each srun: in a command, where it can be mended, or in text that may be run later."""

    def __init__(
        self, draft: Draft, header: Header, target: Target, commands: list[Command], depth: int = 0
    ) -> None:
        self._draft, self._header, self._target = draft, header, target
        self._commands, self._depth = commands, depth
        self._assignments: dict[str, list[Word]] = defaultdict(list)
        for word in (word for command in commands for word in command.words):
            if found := _ASSIGNMENT.match(word.text):
                self._assignments[found[1]].append(word._replace(text=found[2].strip("()")))
        self._srun_variables = {
            name
            for name, values in self._assignments.items()
            if any(os.path.basename(value.text.partition(" ")[0]) == "srun" for value in values)
        }

    def mend(self) -> None:
        for command in self._commands:
            program, words = _program(command.words), command.words
            for document in command.documents:
                if not self._needs_change(document.text):
                    continue
                if program in (*_SHELLS, "ssh"):
                    self._refuse_text(document)
                else:
                    text = "An srun in this text has old options. Change them if the text is run."
                    self._draft.remark(document.start, text)
            if program not in _PRINTERS:
                self._mend_command(program, words)

    def _mend_command(self, program: str, words: list[Word]) -> None:
        for index, word in enumerate(words):
            assigned = _ASSIGNMENT.match(word.text)
            if self._is_srun(word) and not assigned:
                if program in _WRAPPERS or program == _program([word]):
                    self._mend_srun(words[index + 1 :])
                elif self._needs_change(self._draft.text[word.start : words[-1].end]):
                    self._refuse_text(word)
                return
            text = assigned[2].strip("()") if assigned else word.text
            # What is in $(...) is a command of its own, and is mended as one.
            if not _NESTED_SRUN.search(word.text) and self._needs_change(text):
                self._refuse_text(word)

    def _is_srun(self, word: Word) -> bool:
        variable = _VARIABLE.match(word.text)
        if variable and variable[1] in self._srun_variables:
            return True
        return os.path.basename(word.text) == "srun"

    def _refuse_text(self, word: Word) -> None:
        text = "An srun in a variable, or given to another command, has old options. Change them."
        self._draft.refuse(word.start, text)

    def _needs_change(self, text: str) -> bool:
        """Whether the text, if it were run, would start an srun that needs mending."""
        if self._depth >= _MAX_NESTING or not re.search(r"\bsrun\s", text):
            return False
        trial = Draft(text)
        _Steps(trial, self._header, self._target, commands_of(text), self._depth + 1).mend()
        return bool(trial.edits or trial.obstacles)

    def _mend_srun(self, words: list[Word]) -> None:
        texts, start = [word.text for word in words], 0
        while start < len(words):
            options, start = parse_options(texts, SRUN, start)
            mend_options(self._draft, written(options, words), self._header, self._target)
            if start >= len(words) or texts[start - 1] == "--":
                return
            # A plugin's option may take the next word, as in --container-image IMAGE.
            is_value = bool(options) and options[-1].name is None and options[-1].value is None
            goes_on = "".join(texts[start + 1 : start + 2]).startswith("-")
            if not (self._holds_options(words[start]) or (is_value and goes_on)):
                return
            start += 1

    def _holds_options(self, word: Word) -> bool:
        """Whether the word is a variable with options for srun. Refuses those that must change."""
        variable = _VARIABLE.match(word.text)
        if not (variable and has_own_variable(word.text)):
            return False
        name = variable[1]
        values = list(self._values(name))
        if not any(value.text for value in values):
            is_options = bool(re.search("SRUN|OPT|ARG|FLAG|PARAM|GRES|GPU", name.upper()))
            if is_options and not values:
                text = f"${name} may hold old options for srun. Write them out on this line."
                self._draft.refuse(word.start, text)
            return is_options
        options = [value for value in values if value.text.lstrip(" \n\t\"'").startswith("-")]
        for value in options:
            if self._needs_change("srun " + value.text.replace("\n", " ")):
                self._draft.refuse(value.start, f"${name} holds old options for srun. Change them.")
        return bool(options)

    def _values(self, name: str) -> Iterator[Word]:
        """What the script assigns to the variable, without the variable itself, as in A="$A -l"."""
        for value in self._assignments.get(name, []):
            yield value._replace(text=re.sub(rf"\$\{{?{name}\b(\[@\]|:-)?\}}?", "", value.text))


def _check_variables(draft: Draft, command: Command, removed: set[str]) -> None:
    """Refuses to remove an option whose variable the script reads: Slurm would no longer set it."""
    for word in command.words:
        for name in sorted(removed - {"nodelist"}):
            variable = "SLURM_" + name.upper().replace("-", "_")
            if re.search(rf"\$\{{?{variable}\b(?!:?[-=])|\(\([^)]*\b{variable}\b", word.text):
                instead = " Use $SLURM_GPUS_ON_NODE." if name.startswith("gpus") else " Replace it."
                draft.refuse(word.start, f"${variable} is empty without --{name}.{instead}")


def _check_gpu_numbers(draft: Draft, command: Command, target: Target) -> None:
    """Refuses a command that counts on a GPU which the job will not have."""
    if not (target.gres and target.has_fewer_gpus):
        return
    most = target.gres.per_node
    for word in command.words:
        first = re.match(r"CUDA_VISIBLE_DEVICES=(\d{1,4})\b", word.text)
        if first and int(first[1]) >= most:
            draft.refuse(word.start, f"The job will have no GPU {first[1]}. Remove this setting.")
    processes = _PROCESSES.search(" ".join(word.text for word in command.words))
    if processes and int(processes[1]) > most:
        text = f"This starts {processes[1]} processes, each for a GPU. Change the number to {most}."
        draft.refuse(command.words[0].start, text)


def _check_other_language(draft: Draft, target: Target) -> None:
    for line in re.finditer(r"(?m)^[^#\n]*?\bsrun\b.*", draft.text):
        if any(concerns_step(target, name) for name in re.findall(r"--([\w-]+)", line[0])):
            draft.refuse(line.start(), "This is not a shell script. Change its srun by hand.")
