"""What Slurm's configuration says about hooks, hosts and plugins."""

import contextlib
import glob
import os
import pwd
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpueff.settings.load import SYSTEM_CONFIG
from gpueff.settings.recording import Slurm
from gpueff.slurm.command import SlurmError, impatient
from gpueff.slurm.conf_files import Line, read_conf, setting, slurm_conf_path, with_defaults
from gpueff.slurm.release import (
    SEVERAL_PROLOGS,
    SHIPS_PROLOG,
    SHIPS_TASK_EPILOG,
    Release,
    installed_release,
)
from gpueff.slurm.shown_config import show_config
from gpueff.slurm.values import expand_hosts

HOOKS = {  # Each hook's key in slurm.conf.
    "prolog": "Prolog",
    "epilog": "Epilog",
    "task-epilog": "TaskEpilog",
    "mailprog": "MailProg",
}
_SHIPPED = {"prolog": SHIPS_PROLOG, "epilog": SHIPS_PROLOG, "task-epilog": SHIPS_TASK_EPILOG}
_IMPLYING_ALLOC = {"alloc", "contain", "runinjob", "forcerequeueonfail", "x11"}
_PLUGIN = "gpueff.so"
_PLUGINS_HOOKS_DIR = os.path.join(os.path.dirname(SYSTEM_CONFIG), "hooks")  # Without hooks=.
_MAX_SCRIPT_BYTES = 1 << 16
_MAX_INCLUDE_DEPTH = 8


@dataclass
class PluginLine:
    """gpueff's line in plugstack.conf."""

    file: str
    optional: bool
    path: str
    hooks_dir: str


@dataclass
class SlurmConf:
    conf_path: str
    lines: list[Line] = field(default_factory=list)  # Empty where there is no slurm.conf.
    release: Release | None = None  # None where Slurm's commands do not tell it.

    def value(self, key: str) -> str:
        return setting(self.lines, key.lower()) or ""

    def beside_conf(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.conf_path), name)

    def files(self, program: str) -> list[str]:
        """What a name or pattern stands for, in the order in which Slurm runs them."""
        path = self.beside_conf(program)
        return sorted(glob.glob(path), reverse=True) or [path]

    def programs(self, hook: str) -> list[str]:
        """What is named for a hook. Where a key cannot be repeated, the last line counts."""
        key = HOOKS[hook].lower()
        named = [line[key] for line in self.lines if line.get(key)]
        is_list = self.takes_several(hook) or (self.release is None and key in ("prolog", "epilog"))
        return named if is_list else named[-1:]

    def hook_files(self, hook: str) -> list[str]:
        return [file for program in self.programs(hook) for file in self.files(program)]

    def takes_several(self, hook: str) -> bool:
        return hook in ("prolog", "epilog") and SEVERAL_PROLOGS.applies_to(self.release)

    def ships(self, hook: str) -> bool:
        """Whether a configless cluster sends this hook to its nodes, if named without a path."""
        return self.is_configless and hook in _SHIPPED and _SHIPPED[hook].applies_to(self.release)

    @property
    def is_configless(self) -> bool:
        return "enable_configless" in self.value("SlurmctldParameters").lower()

    @property
    def prolog_flags(self) -> list[str]:
        return [flag for flag in self.value("PrologFlags").split(",") if flag]

    @property
    def runs_prolog_at_allocation(self) -> bool:
        return any(flag.lower() in _IMPLYING_ALLOC for flag in self.prolog_flags)

    @property
    def flags_line(self) -> str:
        others = [flag for flag in self.prolog_flags if flag.lower() != "alloc"]
        return f"PrologFlags={','.join(['Alloc', *others])}"

    @property
    def trusted_uids(self) -> set[int]:
        """The uids of root and SlurmUser, who can run any job as anyone."""
        with contextlib.suppress(KeyError):
            return {0, pwd.getpwnam(self.value("SlurmUser").partition("(")[0]).pw_uid}
        return {0}

    @property
    def is_controller(self) -> bool:
        return bool(set(map(short_name, self.controllers())) & {this_host(), "localhost"})

    def node_hosts(self) -> dict[str, str]:
        """Each node's host name, or failing that its address."""
        hosts: dict[str, str] = {}
        for line in with_defaults(self.lines, "nodename"):
            names = expand_hosts(line["nodename"])
            named = expand_hosts(line.get("nodehostname") or line.get("nodeaddr", ""))
            named = named * len(names) if len(named) == 1 else named
            hosts.update(zip(names, named if len(named) == len(names) else names, strict=True))
        return hosts

    def controllers(self) -> list[str]:
        named = (line.get("slurmctldhost") or line.get("controlmachine") for line in self.lines)
        return [name.partition("(")[0] for name in named if name]

    @property
    def has_several_hosts(self) -> bool:
        names = {short_name(host) for host in (*self.node_hosts().values(), *self.controllers())}
        return len({this_host() if name == "localhost" else name for name in names}) > 1

    def plugin_line(self) -> PluginLine | None:
        top = self.beside_conf(self.value("PlugStackConfig") or "plugstack.conf")
        for file, words in _plugstack_lines(top):
            if os.path.basename(words[1]) == _PLUGIN:
                options = dict(word.split("=", 1) for word in words[2:] if "=" in word)
                hooks = options.get("hooks", _PLUGINS_HOOKS_DIR)
                return PluginLine(file, words[0] == "optional", words[1], hooks)
        return None


def _plugstack_lines(file: str, depth: int = 0) -> Iterator[tuple[str, list[str]]]:
    for line in script_text(file).splitlines():
        words = line.partition("#")[0].split()
        if len(words) > 1 and words[0] != "include":
            yield file, words
        elif len(words) > 1 and depth < _MAX_INCLUDE_DEPTH:
            for included in sorted(glob.glob(os.path.join(os.path.dirname(file), words[1]))):
                yield from _plugstack_lines(included, depth + 1)


def script_text(path: str) -> str:
    """The start of a program, to tell whose it is. Empty if it cannot be read."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, encoding="utf-8", errors="replace") as stream:
            return stream.read(_MAX_SCRIPT_BYTES)
    except OSError:
        return ""


def short_name(host: str) -> str:
    if host.startswith("127.") or host == "::1":
        return "localhost"
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()


def this_host() -> str:
    return short_name(os.uname().nodename)


def read_slurm_conf(slurm: Slurm) -> SlurmConf:
    """The configuration in slurm.conf; empty without that file."""
    conf = SlurmConf(os.path.abspath(slurm_conf_path(slurm)))
    with contextlib.suppress(OSError, SlurmError):
        conf.lines = read_conf(conf.conf_path)  # First: without it, commands would search DNS.
        conf.release = installed_release(impatient(slurm))
    return conf


def running_slurm_conf(slurm: Slurm, conf_path: str) -> SlurmConf:
    """The configuration as slurmctld has it now, without the nodes."""
    return SlurmConf(conf_path, show_config(slurm).lines, installed_release(slurm))
