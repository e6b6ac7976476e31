"""Checks that Slurm runs the hooks: by slurm.conf, or by the SPANK plugin."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from gpueff.admin.doctor.diagnosis import Diagnosis, fault, ok, sentence, warning
from gpueff.admin.doctor.host import Host
from gpueff.admin.setup.commands import own_command
from gpueff.admin.setup.hook_chaining import conf_line, plan_hook
from gpueff.admin.setup.stubs import (
    NODE_HOOKS,
    chain_key,
    chained_program,
    hooks_dir,
    own_files,
    runs_hook,
    stub_values,
)
from gpueff.slurm.command import SlurmError
from gpueff.slurm.release import parse_release
from gpueff.slurm.slurm_conf import HOOKS, PluginLine, running_slurm_conf, script_text

_BUILT_FOR = re.compile(rb"gpueff-spank built for Slurm (\d+\.\d+)")
_NODES_FIRST = "First run setup on every compute node, since Slurm drains one without the hooks. "
_RECONFIGURE = "then run `scontrol reconfigure`:"


def check_slurm_conf(host: Host) -> Iterator[Diagnosis]:
    slurm_conf = host.slurm_conf
    if host.slurm_problem:
        yield fault(sentence(host.slurm_problem), "Set [slurm] conf and bin_dir, or SLURM_CONF.")
        return
    if plugin := slurm_conf.plugin_line():
        yield from _check_plugin(host, plugin)
        yield from _check_orphans(host)
    else:
        missing = [each for hook in NODE_HOOKS for each in _check_named(host, hook)]
        yield from missing or [ok("slurm.conf names gpueff's hooks.")]
    for hook in ("prolog", "epilog"):
        yield from _check_company(host, hook)
    if not slurm_conf.runs_prolog_at_allocation:
        yield fault(
            "PrologFlags lacks Alloc, so a node that runs no step of a job records nothing.",
            f"Put this in slurm.conf, {_RECONFIGURE}",
            slurm_conf.flags_line,
        )
    deadline_s = host.settings.hooks.deadline_s
    for key in ("PrologEpilogTimeout", "PrologTimeout", "EpilogTimeout"):
        timeout = slurm_conf.value(key)
        if timeout.isdecimal() and 0 < int(timeout) <= deadline_s:
            yield fault(
                f"{key} is {timeout} s, and a hook may take {deadline_s:g} s. A hook that "
                "times out drains the node.",
                f"Raise {key}, or lower [hooks] deadline_s and run setup again.",
            )


def _check_named(host: Host, hook: str) -> Iterator[Diagnosis]:
    key, files = HOOKS[hook], host.slurm_conf.hook_files(hook)
    is_wanted = hook != "task-epilog" or host.settings.summary.enabled
    if own_files(host.slurm_conf, hook, host.config) or not is_wanted:
        return
    stubs = (stub_values(script_text(file)) for file in files)
    if other := next((values["config"] for values in stubs if values), None):
        cause = f"The {key} in slurm.conf belongs to another configuration, {other}."
        yield fault(cause, "Give doctor that one with --config, or run:", host.setup_command)
        return
    if not host.nodes and not all(map(os.path.exists, files)):
        cause = f"The {key} in slurm.conf is not on this host, so it may or may not run gpueff's."
        yield warning(cause, "Run doctor on a compute node.")
        return
    report, effect = (
        (warning, "gets a summary") if hook == "task-epilog" else (fault, "is recorded")
    )
    cause = f"slurm.conf does not name gpueff's {key}, so no job {effect}."
    if lines := plan_hook(hook, host.slurm_conf, host.config, host.settings).lines():
        first = _NODES_FIRST if host.slurm_conf.has_several_hosts else ""
        yield report(cause, f"{first}Put this in place of its {key} lines, {_RECONFIGURE}", *lines)
    else:
        yield report(cause, f"This prints how to keep the site's {key} too:", host.setup_command)


def _check_company(host: Host, hook: str) -> Iterator[Diagnosis]:
    key, files = HOOKS[hook], host.slurm_conf.hook_files(hook)
    ours = own_files(host.slurm_conf, hook, host.config)
    chained = chained_program(host.settings, hook)
    if ours and chained and set(host.slurm_conf.files(chained)) & set(files):
        yield fault(
            f"The site's {key}, {chained}, runs twice: from slurm.conf and from gpueff's hook.",
            f"Take it out of slurm.conf, or take {chain_key(hook)} out of [hooks] and run:",
            host.setup_command,
        )
    elif ours and files[-1 if hook == "prolog" else 0] not in ours:
        yield warning(
            f"gpueff's {key} does not run {'last' if hook == 'prolog' else 'first'}, so its "
            f"recorder could keep the site's {key} from resetting a GPU.",
            "Slurm runs lines from top to bottom, and a pattern's files from z to a.",
        )


def _check_plugin(host: Host, plugin: PluginLine) -> Iterator[Diagnosis]:
    right = f"optional {plugin.path} hooks={hooks_dir(host.config)}"
    cure = f"In {plugin.file}, make its line this, then restart slurmd:"
    if not plugin.optional:
        cause = "The SPANK plugin is required, so no job would start after an upgrade of Slurm."
        yield fault(cause, cure, right)
    if not runs_hook(f"{plugin.hooks_dir}/prolog", host.config, "prolog"):
        yield fault("The SPANK plugin is not given this installation's hooks.", cure, right)
    path, release = plugin_file(host, plugin), host.slurm_conf.release
    if path is None:
        cause = f"slurmctld does not tell its PluginDir, so {plugin.path} cannot be checked."
        yield warning(cause, "Run doctor again once it answers.")
        return
    if not os.path.exists(path):
        report = fault if host.nodes else warning
        yield report(f"The SPANK plugin {path} is missing.", "Build it with `make spank`.")
        return
    mark = _BUILT_FOR.search(Path(path).read_bytes())
    built_for = parse_release(mark[1].decode()) if mark else None
    if built_for is None:
        yield fault(f"{path} is not gpueff's SPANK plugin.", "Build it with `make spank`.")
    elif release and built_for.name != release.name:
        yield fault(
            f"The SPANK plugin was built for Slurm {built_for.name}, and this is {release.name}, "
            "which skips it without a word.",
            f"Build it again with `make spank`, copy it to {path} and restart slurmd.",
        )
    else:
        yield ok(f"plugstack.conf names the SPANK plugin, built for Slurm {built_for.name}.")


def _check_orphans(host: Host) -> Iterator[Diagnosis]:
    """Finds chained programs that nothing runs: the plugin leaves them to slurm.conf."""
    for hook in NODE_HOOKS:
        chained = chained_program(host.settings, hook)
        if chained and not host.slurm_conf.programs(hook):
            yield fault(
                f"The site's {HOOKS[hook]}, {chained}, no longer runs: the SPANK plugin does not "
                "call chained programs.",
                f"Put it back in slurm.conf, {_RECONFIGURE}",
                conf_line(hook, chained),
            )


def plugin_file(host: Host, plugin: PluginLine) -> str | None:
    """The plugin's path, or None if that takes a PluginDir which Slurm does not tell."""
    if os.path.isabs(plugin.path):
        return plugin.path
    folders = host.slurm_conf.value("PluginDir")
    with contextlib.suppress(SlurmError):
        folders = folders or running_slurm_conf(host.settings.slurm, "").value("PluginDir")
    if not folders:
        return None
    paths = [os.path.join(folder, plugin.path) for folder in folders.split(":")]
    return next(filter(os.path.exists, paths), paths[0])


def check_running_conf(host: Host) -> Iterator[Diagnosis]:
    if host.slurm_problem:
        return
    try:
        running = running_slurm_conf(host.settings.slurm, host.slurm_conf.conf_path)
    except SlurmError as error:
        cure = "Start slurmctld, or set [slurm] bin_dir and conf. Then:"
        yield fault(sentence(error), cure, own_command(host.settings, "doctor"))
        return
    named = (hook for hook in NODE_HOOKS if own_files(host.slurm_conf, hook, host.config))
    behind = [HOOKS[hook] for hook in named if not own_files(running, hook, host.config)]
    if host.slurm_conf.runs_prolog_at_allocation and not running.runs_prolog_at_allocation:
        behind.append("PrologFlags")
    if behind:
        yield fault(
            f"slurmctld does not have this slurm.conf's {', '.join(behind)} yet.",
            "Give every host the same file, then:",
            "scontrol reconfigure",
        )
