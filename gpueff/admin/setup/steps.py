"""What the admin does after `gpueff setup`, in an order that drains no node."""

import os
import shlex
from collections.abc import Callable

from gpueff.admin.setup import cli_filter, ondemand
from gpueff.admin.setup.commands import link_line, operator_line, own_command, timer_line
from gpueff.admin.setup.hook_chaining import conf_line
from gpueff.admin.setup.outcome import HostKind, Outcome
from gpueff.admin.setup.stubs import hook_path
from gpueff.base.layout import blocks, paragraph
from gpueff.base.text import printable
from gpueff.settings.load import users_config
from gpueff.slurm.accounting import OPERATOR_LEVELS
from gpueff.slurm.slurm_conf import script_text

_INDENT = "   "
_RECONFIGURE = "scontrol reconfigure"

Step = list[str]  # Its first line gets the number.
_Maker = Callable[[Outcome], list[str]]
_NAMES: dict[HostKind, str] = {
    "collector": "the collector's host",
    "controller": "slurmctld's host",
    "compute": "a compute node",
    "login": "a login node",
    "node": "a compute or login node",
    "image": "an image for diskless nodes",
}


def describe(outcome: Outcome) -> str:
    """What changed, and this host's steps. A check gives no steps while their files are missing."""
    notes = [line for text in outcome.notes for line in paragraph(text)]
    cautions = [paragraph(f"Warning: {text}") for text in outcome.cautions]
    if outcome.changes.is_check and outcome.changes.subjects:
        return blocks(_changes(outcome), notes, *cautions)
    step_makers, extra_makers = _makers(outcome.kind)
    steps = [step for make in step_makers if (step := make(outcome))]
    numbered = ([f"{n}. {first.lstrip()}", *rest] for n, (first, *rest) in enumerate(steps, 1))
    heading = [f"Steps for {_NAMES[outcome.kind]}:"]
    extras = (make(outcome) for make in extra_makers)
    return blocks(_changes(outcome), notes, *cautions, heading, *numbered, *extras)


def _changes(outcome: Outcome) -> list[str]:
    changes = outcome.changes
    if not changes.subjects:
        return ["gpueff is unchanged: all that setup writes is up to date."]
    heading = "Setup would change:" if changes.is_check else "Setup changed:"
    return [heading, *(f"    {printable(subject)}" for subject in changes.subjects)]


def _makers(kind: HostKind) -> tuple[list[_Maker], list[_Maker]]:
    """What gives this host's numbered steps, and what gives the remarks after them."""
    if kind in ("collector", "controller"):
        steps = (_share, _install, _privacy, _operator, _timer, _link, _edit, _activate, _check)
        return [*steps], [_comments, _shipped_form, _mail, _filter, _ondemand]
    if kind == "image":
        return [_share, _link, _mount, _boot], []
    return [_share, _link, _await_lines, _check], [] if kind == "compute" else [_filter, _ondemand]


def _say(text: str, *commands: str) -> Step:
    return [*paragraph(text, _INDENT), *(f"{_INDENT}    {printable(each)}" for each in commands)]


def _share(outcome: Outcome) -> Step:
    if not (outcome.settings.one_machine and outcome.slurm_conf.has_several_hosts):
        return []
    cure = (
        "In gpueff.toml, set [paths] shared_dir to a new directory that the compute nodes, the "
        "login nodes and this host all mount"
        if outcome.with_database
        else f"Copy gpueff.toml from the collector's host to {outcome.config}"
    )
    return _say(
        "This cluster has several hosts, and gpueff is set for one machine. "
        f"{cure}, then run setup again."
    )


def _install(outcome: Outcome) -> Step:
    settings, slurm_conf = outcome.settings, outcome.slurm_conf
    if settings.one_machine and slurm_conf.lines and not slurm_conf.has_several_hosts:
        return []
    when = "So" if outcome.is_in_slurm_conf else "So before you edit that,"
    return _say(
        f"Slurm drains a node that lacks a hook which slurm.conf names. {when} "
        "give every other compute node (also those without GPUs) and login node gpueff at the "
        f"same path, this gpueff.toml and, if you use it, the account {settings.service.account} "
        "with the same uid. On each, run:",
        own_command(settings, "setup", "--no-database"),
    )


def _privacy(outcome: Outcome) -> Step:
    privacy = outcome.privacy
    if privacy is None or privacy.allowed is not None:
        return []
    return _say(f"{privacy.text} {privacy.cure}", *privacy.lines)


def _comments(outcome: Outcome) -> list[str]:
    privacy = outcome.privacy
    if privacy is None or privacy.allowed is None or not privacy.text:
        return []
    return [*paragraph(f"{privacy.text} {privacy.cure}"), *(f"    {x}" for x in privacy.lines)]


def _operator(outcome: Outcome) -> Step:
    service = outcome.settings.service
    is_private = outcome.privacy is not None and outcome.privacy.private is not False
    if not outcome.with_database or (outcome.settings.comment.format == "off" and not is_private):
        return []
    if outcome.account and outcome.accounting == "down":
        return _say(
            f"Slurm's accounting did not answer, so setup cannot tell whether {outcome.account} "
            "is an Operator. Once `sacct` works, run setup again."
        )
    if outcome.account:
        if outcome.admin_level in OPERATOR_LEVELS:
            return []
        line = operator_line(outcome.account, outcome.admin_level)
        right = "read everyone's jobs in" if is_private else "write comments to"
        return _say(f"Let the account {outcome.account} {right} Slurm's accounting:", line)
    name = service.collector_account or service.account
    if not name or os.geteuid() != 0:
        return []
    return _say(
        f"There is no account {name}, so records are shipped and collected as root. That works "
        "except on a root-squashed mount. If you create the account, run setup again, and:",
        operator_line(name, None),
    )


def _timer(outcome: Outcome) -> Step:
    if outcome.settings.one_machine or not outcome.with_database:
        return []
    return _say("On this host alone, run the collector every minute:", timer_line(outcome.settings))


def _link(outcome: Outcome) -> Step:
    if users_config() == outcome.config:
        return []
    if other := users_config():
        return _say(
            f"Users find {other} and not this configuration. Remove that file, or set "
            f"GPUEFF_CONFIG={outcome.config} for everyone."
        )
    return _say(
        "Where users run gpueff, let it find this configuration, by GPUEFF_CONFIG or a link:",
        link_line(outcome.config),
    )


def _edit(outcome: Outcome) -> Step:
    slurm_conf, plans = outcome.slurm_conf, outcome.line_plans
    lines = [line for plan in plans for line in plan.lines()]
    notes = [plan.note for plan in plans if plan.note]
    if not plans:
        notes.append("The SPANK plugin in plugstack.conf stands in for the other lines.")
    if not slurm_conf.lines:
        notes.append(
            f"Setup could not read {slurm_conf.conf_path}. If Slurm has hooks or flags of its own, "
            "run setup again where it can, or set SLURM_CONF: it then prints how to keep them."
        )
    step = _say(
        "Leave these lines in slurm.conf, which has them already:"
        if outcome.is_in_slurm_conf
        else "Put these lines in slurm.conf, in place of those with the same keys:"
    )
    step += ["", *map(printable, [*lines, slurm_conf.flags_line])]
    if notes:
        step += ["", *(line for note in notes for line in _say(note))]
    return step


def _activate(outcome: Outcome) -> Step:
    if outcome.slurm_conf.is_configless:
        return _say("Have Slurm read the file and send it to the nodes:", _RECONFIGURE)
    if outcome.is_in_slurm_conf:
        return []
    if outcome.slurm_conf.has_several_hosts:
        return _say("Copy slurm.conf to every host, and have Slurm read it:", _RECONFIGURE)
    return _say("Have Slurm read it:", _RECONFIGURE)


def _mount(outcome: Outcome) -> Step:
    settings = outcome.settings
    if settings.one_machine:
        return []
    return _say(
        f"Have the image mount {settings.paths.shared_dir}. If the collector's host has the "
        f"account {settings.service.account}, give the image that too, with the same uid."
    )


def _boot(outcome: Outcome) -> Step:
    return _say(
        "Boot the nodes from this image before slurm.conf names the hooks: Slurm drains a node "
        "that lacks one. Then check a node:",
        own_command(outcome.settings, "doctor"),
    )


def _await_lines(outcome: Outcome) -> Step:
    if outcome.is_in_slurm_conf or not outcome.slurm_conf.lines:
        return []
    return _say(
        "This host's slurm.conf lacks gpueff's lines. Setup prints them on the collector's host. "
        "Add them only once every compute node is set up."
    )


def _check(outcome: Outcome) -> Step:
    if not outcome.with_database:
        return _say("Check this host:", own_command(outcome.settings, "doctor"))
    command = own_command(outcome.settings, "doctor", "--submit")
    return _say("Check the installation with a job of a few seconds:", command)


def _shipped_form(outcome: Outcome) -> list[str]:
    """The lines for a configless cluster, commented out: without its link, one drains nodes."""
    slurm_conf = outcome.slurm_conf
    if not slurm_conf.is_configless:
        return []
    plans = [
        plan for plan in outcome.plans.values() if plan.programs and slurm_conf.ships(plan.hook)
    ]
    if not slurm_conf.ships("prolog"):
        return paragraph(
            "This cluster is configless, but Slurm sends hooks to the nodes only from 23.11 on. "
            "Until then, every node needs its own at the paths above."
        )
    links, lines = [], []
    for plan in plans:
        ours, name = hook_path(outcome.config, plan.hook), f"gpueff-{plan.hook}"
        links.append(
            f"    {printable(shlex.join(['ln', '-s', ours, slurm_conf.beside_conf(name)]))}"
        )
        programs = (name if program == ours else program for program in plan.programs)
        lines += [f"#{printable(conf_line(plan.hook, program))}" for program in programs]
    text = (
        "This cluster is configless, so Slurm can send the hooks to the nodes, and a node without "
        "gpueff is then not drained. For that, run this on slurmctld's host:"
    )
    then = 'Then take these lines, without the "#", for the ones above:'
    return [*paragraph(text), *links, then, *lines] if plans else []


def _mail(outcome: Outcome) -> list[str]:
    plan = outcome.plans["mailprog"]
    is_named = plan.programs == outcome.slurm_conf.programs("mailprog")
    if is_named or not (plan.programs or plan.to_chain):
        return []
    text = "Optional: gpueff's report in the mail that Slurm sends at a job's end."
    if not plan.programs:
        return paragraph(f"{text} {plan.note}")
    text += f' {plan.note} Run setup on slurmctld\'s host too, and add this line without the "#":'
    return [*paragraph(text), *(f"#{printable(line)}" for line in plan.lines())]


def _filter(outcome: Outcome) -> list[str]:
    config, slurm_conf = outcome.config, outcome.slurm_conf
    path = cli_filter.slurms_filter_path(slurm_conf)
    present, is_on = script_text(path), cli_filter.is_plugin_on(slurm_conf)
    if not slurm_conf.lines or cli_filter.has_filter(present, config):
        return []
    text = "Optional: a note from sbatch when a script ignores its advice."
    if present:
        text += f" Add this as the last line of {path}, above any `return`:"
        command = cli_filter.loading_line(config)
    else:
        text += " Without this file, Slurm's plugin stops every submission. So first, on all hosts:"
        command = cli_filter.copy_command(config, slurm_conf)
    lines = [*paragraph(text), f"    {printable(command)}"]
    then = 'Then add this line to slurm.conf, without the "#":'
    return lines if is_on else [*lines, then, f"#{printable(cli_filter.plugins_line(slurm_conf))}"]


def _ondemand(outcome: Outcome) -> list[str]:
    links = (
        "For links in mail, set [web] url in gpueff.toml, as in "
        "https://ondemand.example.edu/pun/sys/gpueff"
    )
    then = [] if outcome.settings.web.url else paragraph(links)
    if ondemand.is_installed():
        return then
    text = (
        "Optional: gpueff's pages in Open OnDemand. Set up its web host like a login node, "
        "and run this there:"
    )
    return [*paragraph(text), f"    {printable(ondemand.link_command(outcome.config))}", *then]
