"""`gpueff setup` from start to end. It reads slurm.conf, and never writes it."""

import os
import shutil
from collections.abc import Iterator
from functools import partial

from gpueff.admin.doctor.host import Host, own_nodes
from gpueff.admin.setup import (
    cli_filter,
    config_file,
    jobstats,
    layout,
    ondemand,
    published_chain,
    safety,
)
from gpueff.admin.setup.changes import Changes
from gpueff.admin.setup.commands import own_command
from gpueff.admin.setup.comments import comment_privacy
from gpueff.admin.setup.hook_chaining import Plan, plan_hook
from gpueff.admin.setup.outcome import HostKind, Outcome
from gpueff.admin.setup.state import make_state
from gpueff.admin.setup.stubs import (
    chain_key,
    chained_program,
    hook_path,
    hooks_dir,
    own_files,
    stub_values,
)
from gpueff.settings.load import Settings
from gpueff.slurm.accounting import admin_level
from gpueff.slurm.command import SlurmError, impatient, is_usual_dir
from gpueff.slurm.slurm_conf import HOOKS, SlurmConf, read_slurm_conf, script_text
from gpueff.spool.collector_host import other_collector
from gpueff.spool.service_account import collector_account


def install(config: str, in_prefix: bool, kind: HostKind, is_check: bool) -> Outcome:
    """What setup did on this host or, for a check, what it would do."""
    safety.refuse_others_hooks(config)
    changes, is_new = Changes(is_check), not os.path.lexists(config)
    text = config_file.config_text(config)
    if is_new or (in_prefix and not os.path.exists(config_file.prefix_marker(config))):
        changes.make(config, partial(config_file.write_first_files, config, in_prefix))
    settings = _load(text, config, in_prefix)
    outcome = Outcome(config, settings, read_slurm_conf(settings.slurm), kind, changes)
    _find_kind(outcome)
    _ask_accounting(outcome)
    text = _add_settings(outcome, text, is_new)
    settings = outcome.settings = _load(text, config, in_prefix)
    slurm_conf, with_database = outcome.slurm_conf, outcome.with_database
    outcome.notes += _dropped_chains(config, settings)
    safety.refuse_circles(config, settings, slurm_conf)
    published_chain.refuse_lost_programs(config, text, settings, slurm_conf, with_database)
    _write_hooks(outcome)
    if ondemand.stale_files(app := ondemand.app_dir(config), config):
        changes.make(app, partial(ondemand.write_app, app, config))
    outcome.cautions += safety.trust_cautions(config, slurm_conf)
    if outcome.kind != "image":
        outcome.cautions += safety.role_cautions(settings, with_database)
    outcome.privacy = comment_privacy(settings) if outcome.accounting == "up" else None
    make_state(outcome)
    outcome.plans = _plans(config, settings, slurm_conf)
    return outcome


def _load(text: str, config: str, in_prefix: bool) -> Settings:
    settings = config_file.settings_in(text, config, in_prefix)
    settings.slurm = impatient(settings.slurm)
    return settings


def _find_kind(outcome: Outcome) -> None:
    """Corrects the kind of host that the command line gave by what the site says of this one."""
    settings, slurm_conf = outcome.settings, outcome.slurm_conf
    if outcome.kind == "collector" and (other := other_collector(settings)):
        outcome.kind = "node"
        outcome.notes.append(
            f"The collector runs on {other}, so this host gets no database. To move it here, run "
            f"`{own_command(settings, 'collect', '--take-over')}`."
        )
    if outcome.kind == "node" and slurm_conf.is_controller:
        outcome.kind = "controller"
    elif outcome.kind == "node" and slurm_conf.lines:
        is_compute = own_nodes(Host(settings, outcome.config, slurm_conf))
        outcome.kind = "compute" if is_compute else "login"


def _ask_accounting(outcome: Outcome) -> None:
    if (account := collector_account(outcome.settings)) and account.pw_uid:
        outcome.account = account.pw_name
    # A thousand nodes need not all ask slurmdbd.
    if outcome.slurm_conf.release and outcome.with_database:
        try:
            outcome.admin_level = admin_level(outcome.settings.slurm, outcome.account or "root")
            outcome.accounting = "up"
        except SlurmError:
            outcome.accounting = "down"


def _add_settings(outcome: Outcome, text: str, is_new: bool) -> str:
    """The file's text, with the keys that setup adds."""
    config, changes = outcome.config, outcome.changes
    for section, key, value, why in _settings_to_add(
        config, outcome.settings, outcome.slurm_conf, is_new, outcome.accounting == "up"
    ):
        if edited := config_file.with_setting(text, section, key, value):
            text = edited
            changes.make(config, partial(config_file.add_setting, config, section, key, value))
            if why:
                has = "needs" if changes.is_check else "now has"
                outcome.notes.append(f'{why}, so gpueff.toml {has} [{section}] {key} = "{value}".')
    return text


def _write_hooks(outcome: Outcome) -> None:
    config, settings, changes = outcome.config, outcome.settings, outcome.changes
    cluster = outcome.slurm_conf.value("ClusterName")
    if layout.stale_stubs(config, settings):
        changes.make(hooks_dir(config), partial(layout.write_stubs, config, settings))
    if cli_filter.due_filter_text(config, settings, cluster):
        changes.make(hooks_dir(config), partial(cli_filter.write_filter, config, settings, cluster))


def _plans(config: str, settings: Settings, slurm_conf: SlurmConf) -> dict[str, Plan]:
    hooks = ["mailprog"] if slurm_conf.plugin_line() else HOOKS
    return {hook: plan_hook(hook, slurm_conf, config, settings) for hook in hooks}


def _settings_to_add(
    config: str, settings: Settings, slurm_conf: SlurmConf, is_new: bool, is_accounting_up: bool
) -> Iterator[tuple[str, str, str, str]]:
    """Section, key, value and reason. A file of the admin's gets only what it cannot do without."""
    if sacct := shutil.which("sacct"):
        found = os.path.dirname(os.path.abspath(sacct))
        if is_new or not is_usual_dir(found):
            yield "slurm", "bin_dir", found, "" if is_new else "Slurm gives its hooks no PATH"
    if is_new and os.environ.get("SLURM_CONF"):
        yield "slurm", "conf", slurm_conf.conf_path, ""
    for hook, plan in _plans(config, settings, slurm_conf).items():
        if plan.to_chain and (is_new or hook != "mailprog"):
            yield "hooks", chain_key(hook), plan.to_chain, f"The site has its own {HOOKS[hook]}"
        if called := _still_needed(config, slurm_conf, hook):
            yield "hooks", chain_key(hook), called, f"Only gpueff's {HOOKS[hook]} runs the site's"
    if settings.comment.format == "auto":
        sign = jobstats.sign_in_hooks(slurm_conf)
        if sign is None and is_accounting_up:
            sign = jobstats.sign_in_accounting(settings.slurm)
        if sign:
            yield "comment", "format", "off", sign


def _chained_by_stub(config: str, hook: str) -> str:
    return stub_values(script_text(hook_path(config, hook))).get("chained", "")


def _still_needed(config: str, slurm_conf: SlurmConf, hook: str) -> str:
    """The site's program that only our stub runs, or "". A new gpueff.toml must not end it."""
    called, named = _chained_by_stub(config, hook), slurm_conf.programs(hook)
    is_ours = hook_path(config, hook) in named or own_files(slurm_conf, hook, config)
    return called if is_ours and called not in map(slurm_conf.beside_conf, named) else ""


def _dropped_chains(config: str, settings: Settings) -> Iterator[str]:
    for hook, key in HOOKS.items():
        before = _chained_by_stub(config, hook)
        if before and not chained_program(settings, hook):
            yield f"gpueff's {key} no longer calls {before}: [hooks] {chain_key(hook)} is not set."
