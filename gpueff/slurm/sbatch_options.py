"""The options of sbatch and srun in Slurm 22.05 to 26.05, read from words as getopt_long does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# A long name, its letter after a slash, and = if it needs a value or ? if one may be attached.
_SHARED = """
    account/A= acctg-freq= autocomplete= bb= bbf= begin/b= chdir/D= cluster= cluster-constraint=
    clusters/M= comment= consolidate-segments constraint/C= container= container-id= context=
    contiguous core-spec/S= cores-per-socket= cpu-freq= cpus-per-gpu= cpus-per-task/c= deadline=
    delay-boot= dependency/d= distribution/m= error/e= exclude/x= exclusive? export= extra=
    extra-node-info/B= gid= gpu-bind= gpu-freq= gpus/G= gpus-per-node= gpus-per-socket=
    gpus-per-task= gres= gres-flags= help/h hint= hold/H input/i= job-name/J= licenses/L=
    mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mem-update= mincpus=
    network= nice? no-kill/k? nodefile/F= nodelist/w= nodes/N= ntasks/n= ntasks-per-core=
    ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= ntasks-per-tres= oom-kill-step? open-mode=
    output/o= overcommit/O oversubscribe/s parsable partition/p= power= prefer= priority= profile=
    propagate? qos/q= quiet/Q reboot reservation= resources= resv-ports? runtime= segment= signal=
    sockets-per-node= spread-job spread-segments stepmgr switches= tasks-per-node= test-only
    thread-spec= threads-per-core= time/t= time-min= tmp= tres-bind= tres-per-task= uid= usage
    use-min-nodes verbose/v version/V wckey=
"""
_SBATCH_ONLY = """
    array/a= batch= export-file= external get-user-env? ignore-pbs kill-on-invalid-dep= no-requeue
    requeue? wait/W wait-all-nodes= wrap=
"""
_SRUN_ONLY = """
    accel-bind= async bcast? bcast-exclude= compress? cpu-bind= cpu_bind= debugger-test
    disable-status/X epilog= exact external-launcher? het-group= ignore-signals= immediate/I?
    interactive jobid= kill-on-bad-exit/K? label/l mpi= msg-timeout= multi-prog no-allocate/Z
    overlap? pack-group= preserve-env/E prolog= pty? quit-on-interrupt relative/r= send-libs?
    slurmd-debug= task-epilog= task-prolog= threads/T= treewidth= unbuffered/u wait/W=
    wait-for-children whole x11?
"""
_ALIASES = {"cluster": "clusters", "cpu_bind": "cpu-bind", "tasks-per-node": "ntasks-per-node"}


class _Spec(NamedTuple):
    name: str
    takes_value: bool
    needs_value: bool


class OptionTable:
    """One command's options, by long name and by letter."""

    def __init__(self, text: str) -> None:
        self.long: dict[str, _Spec] = {}
        self.short: dict[str, _Spec] = {}
        for entry in text.split():
            name, _, letter = entry.rstrip("=?").partition("/")
            self.long[name] = _Spec(_ALIASES.get(name, name), entry[-1] in "=?", entry[-1] == "=")
            if letter:
                self.short[letter] = self.long[name]

    def find(self, typed: str) -> _Spec | None:
        """The option with that long name, or the only one whose name begins so."""
        if typed in self.long:
            return self.long[typed]
        found = {spec for name, spec in self.long.items() if name.startswith(typed)}
        return found.pop() if len(found) == 1 else None


SBATCH = OptionTable(_SHARED + _SBATCH_ONLY)
SRUN = OptionTable(_SHARED + _SRUN_ONLY)


@dataclass(frozen=True)
class Option:
    name: str | None  # The full long name, without dashes. None if unknown, as a plugin's is.
    value: str | None
    first: int  # The index of its word.
    last: int  # The next index where the value is a word of its own, else the same.
    offset: int = 0  # Above 0 for a letter that follows others in its word, as N in -vN2.


def parse_options(
    words: Sequence[str], table: OptionTable = SBATCH, start: int = 0
) -> tuple[list[Option], int]:
    """The options from `start` on, and the index of the first word that is none.

    That word is the script, srun's command, or the ":" between components.
    """
    options: list[Option] = []
    index = start
    while index < len(words) and words[index].startswith("-") and words[index] != "-":
        if words[index] == "--":
            return options, index + 1
        if words[index].startswith("--"):
            typed, equals, value = words[index][2:].partition("=")
            options.append(_option(table.find(typed), value if equals else None, words, index))
        else:
            options += _letters(words, index, table)
        index = options[-1].last + 1
    return options, index


def _letters(words: Sequence[str], index: int, table: OptionTable) -> Iterator[Option]:
    word = words[index]
    for place in range(1, len(word)):
        spec, offset = table.short.get(word[place]), place if place > 1 else 0
        if spec is None or spec.takes_value:
            yield _option(spec, word[place + 1 :] or None, words, index, offset)
            return
        yield Option(spec.name, None, index, index, offset)


def _option(
    spec: _Spec | None, attached: str | None, words: Sequence[str], index: int, offset: int = 0
) -> Option:
    if spec and spec.needs_value and attached is None and index + 1 < len(words):
        return Option(spec.name, words[index + 1], index, index + 1, offset)
    return Option(spec.name if spec else None, attached, index, index, offset)
