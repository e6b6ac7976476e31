"""What Slurm's configuration says about hooks, hosts and plugins."""

import contextlib
import glob
import os
import pwd
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gpueff.admin.setup.stubs import HOOKS, hooks_dir, runs_hook, script_text
from gpueff.settings.load import SYSTEM_CONFIG, usual_config
from gpueff.settings.recording import Slurm
from gpueff.slurm.command import SlurmError, run
from gpueff.slurm.conf_files import Line, read_conf, setting, slurm_conf_path, with_defaults
from gpueff.slurm.release import slurm_release
from gpueff.slurm.values import expand_hosts

_PATIENCE_S = 8.0
_REPEATED_FROM = "24.05"
_IMPLYING_ALLOC = {"alloc", "contain", "runinjob", "forcerequeueonfail", "x11"}
_SHOWN_SETTING = re.compile(r"^(\w+)(?:\[\d+\])? += *(.*?) *$", re.MULTILINE)
_PLUGIN = "gpueff.so"
_MAX_INCLUDE_DEPTH = 8


@dataclass
class PluginLine:
    """gpueff's line in plugstack.conf."""

    file: str
    optional: bool
    path: str
    hooks_dir: str


@dataclass
class SlurmSite:
    conf_path: str
    lines: list[Line] = field(default_factory=list)  # Empty where there is no slurm.conf.
    release: str | None = None

    def value(self, key: str) -> str:
        return setting(self.lines, key.lower()) or ""

    def beside_conf(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.conf_path), name)

    def files(self, program: str) -> list[str]:
        """What a name or pattern stands for, in the order in which Slurm runs them."""
        path = self.beside_conf(program)
        return sorted(glob.glob(path), reverse=True) or [path]

    def programs(self, hook: str) -> list[str]:
        """Where a key cannot be repeated, the last line counts."""
        key = HOOKS[hook].lower()
        named = [line[key] for line in self.lines if line.get(key)]
        is_list = self.takes_several(hook) or (self.release is None and key in ("prolog", "epilog"))
        return named if is_list else named[-1:]

    def hook_files(self, hook: str) -> list[str]:
        return [file for program in self.programs(hook) for file in self.files(program)]

    def own_files(self, hook: str, config: str) -> list[str]:
        """Those through which Slurm runs this installation's hook."""
        return [file for file in self.hook_files(hook) if runs_hook(file, config, hook)]

    def takes_several(self, hook: str) -> bool:
        return hook in ("prolog", "epilog") and (self.release or "") >= _REPEATED_FROM

    def ships(self, hook: str) -> bool:
        """Whether a configless cluster sends this hook to its nodes, if named without a path."""
        first = {"prolog": "23.11", "epilog": "23.11", "task-epilog": "25.11"}.get(hook)
        return self.is_configless and first is not None and (self.release or "") >= first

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
        """SlurmUser can run any job as anyone, so it is as good as root."""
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
                hooks = options.get("hooks", hooks_dir(SYSTEM_CONFIG))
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


def users_config() -> str | None:
    """The real file that users' commands find. They cannot go by [slurm] conf, which is in it."""
    found = usual_config()
    return found and os.path.realpath(found)


def short_name(host: str) -> str:
    if host.startswith("127.") or host == "::1":
        return "localhost"
    return host if host.replace(".", "").isdigit() else host.partition(".")[0].lower()


def this_host() -> str:
    return short_name(os.uname().nodename)


def is_usual_dir(bin_dir: str) -> bool:
    """Whether a process that a hook started, and so has no PATH, finds Slurm's commands there."""
    return os.path.realpath(bin_dir) in ("/usr/bin", "/usr/local/bin")


def impatient(slurm: Slurm, patience_s: float = _PATIENCE_S) -> Slurm:
    """Slurm's commands keep retrying a stopped daemon, and a person waits meanwhile."""
    return replace(slurm, timeout_s=min(slurm.timeout_s, patience_s))


def read_site(slurm: Slurm) -> SlurmSite:
    """From slurm.conf. Without one Slurm is left alone: its commands would search DNS for it."""
    site = SlurmSite(os.path.abspath(slurm_conf_path(slurm)))
    with contextlib.suppress(OSError, SlurmError):
        site.lines = read_conf(site.conf_path)
        site.release = slurm_release(impatient(slurm))
    return site


def running_site(slurm: Slurm, conf_path: str) -> SlurmSite:
    """As slurmctld has it now, without the nodes."""
    shown = _SHOWN_SETTING.findall(run(slurm, "scontrol", "show", "config"))
    lines = [{key.lower(): value} for key, value in shown if value != "(null)"]
    return SlurmSite(conf_path, lines, slurm_release(slurm))
