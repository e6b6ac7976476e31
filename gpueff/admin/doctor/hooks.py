"""Checks the hooks' own files, and all that root runs through them."""

import os
import re
import shlex
import stat
import sys
from collections.abc import Iterator

from gpueff.admin.doctor.diagnosis import Diagnosis, fault, ok, sentence, warning
from gpueff.admin.doctor.host import Host, run_as
from gpueff.admin.doctor.slurm_conf import plugin_file
from gpueff.admin.setup.commands import own_command
from gpueff.admin.setup.published_chain import is_chain_damaged, is_chain_published, lost_programs
from gpueff.admin.setup.stubs import (
    NODE_HOOKS,
    chain_key,
    chained_program,
    hook_path,
    own_files,
    stub_text,
    stub_values,
)
from gpueff.admin.setup.trust import CODE_PATHS, closed_part, weaknesses
from gpueff.base.accounts import find_account
from gpueff.base.launch import hook_command
from gpueff.base.units import local_time
from gpueff.slurm.slurm_conf import HOOKS, script_text
from gpueff.spool.local import hook_failure_path

_RUN_BY_OTHERS = ("task-epilog", "mailprog")  # By the job's user, and by SlurmUser.
_READ_AND_RUN = stat.S_IROTH | stat.S_IXOTH
_MODULE_OF_0_1_1 = re.compile(r"python_within \S+ ((?:slurm_hooks|reports)\.[\w.]+)")


def check_hooks(host: Host) -> Iterator[Diagnosis]:
    wanted = list(NODE_HOOKS) if host.nodes or host.settings.one_machine else []
    if host.slurm_conf.is_controller and own_files(host.slurm_conf, "mailprog", host.config):
        wanted.append("mailprog")
    files = {
        file: hook
        for hook in HOOKS
        for file in (hook_path(host.config, hook), *own_files(host.slurm_conf, hook, host.config))
        if hook in wanted or (hook in NODE_HOOKS and os.path.exists(file))
    }
    found = [each for file, hook in files.items() for each in _check_file(host, hook, file)]
    found += [each for hook in wanted for each in _check_chained(host, hook)]
    found += _check_trust(host, list(files))
    found += _check_last_failure(host)
    if files:
        found += _check_python(host)
    if files and not found:
        found = [ok("The hooks are current and executable, and root alone can change them.")]
    yield from dict.fromkeys(found)


def check_chain(host: Host) -> Iterator[Diagnosis]:
    settings = host.settings
    is_needed = not settings.one_machine and any(chained_program(settings, h) for h in HOOKS)
    if is_needed and host.is_collector and not is_chain_published(settings):
        cause = "The site's [hooks] are not published, so a node that lacks them goes unnoticed."
        yield warning(cause, "Publish them:", host.setup_command)
    if is_chain_damaged(settings):
        cause = "The published [hooks] are damaged, so a node that lacks them goes unnoticed."
        cure = "On the collector's host, write hooks.json again:"
        yield warning(cause, cure, own_command(settings, "setup"))
    for lost in lost_programs(host.settings, host.slurm_conf):
        yield fault(
            sentence(lost.cause),
            "Copy gpueff.toml from the collector's host, or put the first line in [hooks]. Then "
            "run the second:",
            lost.line,
            host.setup_command,
        )


def _check_file(host: Host, hook: str, file: str) -> Iterator[Diagnosis]:
    harm = "" if hook in _RUN_BY_OTHERS else " Slurm drains a node whose hook it cannot run."
    if not os.path.isfile(file):
        yield fault(f"{file} is missing.{harm}", "Write it again:", host.setup_command)
        return
    is_for_all = os.stat(file).st_mode & _READ_AND_RUN == _READ_AND_RUN
    if not os.access(file, os.X_OK) or (hook in _RUN_BY_OTHERS and not is_for_all):
        cure = "Unless its file system is mounted noexec:"
        yield fault(f"{file} is not executable.{harm}", cure, f"chmod 755 {shlex.quote(file)}")
    if hook in _RUN_BY_OTHERS and (closed := closed_part(file)):
        cause = f"Users cannot enter {closed}, so Slurm cannot run gpueff's {HOOKS[hook]}."
        yield fault(cause, "Open it:", f"chmod o+x {shlex.quote(closed)}")
    text = script_text(file)
    if file == hook_path(host.config, hook) or stub_values(text):
        yield from _check_current(host, hook, file, text)


def _check_current(host: Host, hook: str, file: str, text: str) -> Iterator[Diagnosis]:
    fresh = stub_text(hook, host.config, host.settings)
    has, needs = stub_values(text), stub_values(fresh)
    is_copy = os.path.realpath(file) != hook_path(host.config, hook)
    cure = f"Write them again{f', then renew the copy {file}' if is_copy else ''}:"
    if not has:
        yield fault(f"{file} is not what setup wrote.", cure, host.setup_command)
        return
    if _is_this_python(has.get("python", "")):
        needs["python"] = has["python"]
    if has.get("python") == needs["python"] and (gone := _MODULE_OF_0_1_1.findall(text)):
        cause = f"{file} is from gpueff 0.1.1 and starts {gone[-1]}, which no longer exists."
        yield fault(cause, cure, host.setup_command)
        return
    differing = [key for key in needs if has.get(key, needs[key]) != needs[key]]
    for key in differing:
        name = {"python": "Python", "chained": f"[hooks] {chain_key(hook)}"}.get(key, key)
        cause = f'The hooks were written for {name} "{has[key]}", and it is now "{needs[key]}".'
        # The Prolog follows an edited list by itself, only more slowly.
        report = warning if key == "whole_node_partitions" else fault
        yield report(cause, cure, host.setup_command)
    if not differing and text.partition("\n\n")[2] != fresh.partition("\n\n")[2]:
        cause = "The hooks are from another release of gpueff, or were edited."
        yield warning(cause, cure, host.setup_command)


def _is_this_python(path: str) -> bool:
    """Whether it is this Python, by any of its names, and in this virtual environment."""
    first, second = (
        (os.path.realpath(os.path.dirname(each)), os.path.realpath(each))
        for each in (path, sys.executable)
    )
    return first == second


def _check_chained(host: Host, hook: str) -> Iterator[Diagnosis]:
    chained = chained_program(host.settings, hook)
    if not chained or not (host.nodes or hook == "mailprog"):
        return
    for file in host.slurm_conf.files(chained):
        if not (os.path.isfile(file) and os.access(file, os.X_OK)):
            yield fault(
                f"The site's {HOOKS[hook]}, {file}, is missing or not executable, so gpueff's "
                "fails as Slurm would have.",
                f"Mend it, or change [hooks] {chain_key(hook)} and run:",
                host.setup_command,
            )


def _check_trust(host: Host, files: list[str]) -> Iterator[Diagnosis]:
    """Finds what others than root can change. A file beside gpueff.toml switches gpueff off."""
    paths = [host.config, os.path.dirname(host.config)]
    if files:
        paths += [*files, *CODE_PATHS, host.settings.paths.local_dir]
    if plugin := host.slurm_conf.plugin_line():
        paths += filter(None, [plugin_file(host, plugin), f"{plugin.hooks_dir}/prolog"])
    for path in paths:
        for weakness in weaknesses(path, host.slurm_conf.trusted_uids):
            cause = f"Root relies on files that others can change: {weakness.cause}."
            yield fault(cause, "Move gpueff to a path of root's, or:", weakness.command)


def _check_last_failure(host: Host) -> Iterator[Diagnosis]:
    path = hook_failure_path(host.settings.paths.local_dir)
    if line := script_text(path).strip():
        cause = f"A job may have gone unrecorded at {local_time(os.path.getmtime(path))}: {line}."
        yield warning(cause, "Once that is mended:", f"rm {shlex.quote(path)}")


def _check_python(host: Host) -> Iterator[Diagnosis]:
    command = hook_command("probe", host.config)
    done = run_as(find_account("nobody"), "/usr/bin/env", *command)  # It words a refusal too.
    if done.returncode:
        complaint = done.stderr.strip().rpartition("\n")[2]
        yield fault(
            f"{sys.executable} cannot run gpueff as a hook does, with an empty environment and "
            f"for any user: {complaint}",
            "Install gpueff in a virtual environment that needs no module or PYTHONPATH, and let "
            "everyone read that and gpueff.toml.",
        )
