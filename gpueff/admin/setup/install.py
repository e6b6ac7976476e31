"""`gpueff setup` from start to end. It reads slurm.conf, and never writes it."""

import os
import shutil
from collections.abc import Iterator

from gpueff.admin.import_jobs import adopt_own_import
from gpueff.admin.setup import cli_filter, jobstats, layout, published_chain, safety
from gpueff.admin.setup.commands import own_command
from gpueff.admin.setup.comments import comment_privacy
from gpueff.admin.setup.config_file import add_setting, write_config
from gpueff.admin.setup.hook_chaining import Plan, plan_hook
from gpueff.admin.setup.steps import Outcome
from gpueff.admin.setup.stubs import (
    chain_key,
    chained_program,
    hook_path,
    hooks_dir,
    own_files,
    stub_values,
)
from gpueff.base.errors import GpueffError
from gpueff.base.units import counted
from gpueff.collector.privacy import refresh_privacy
from gpueff.settings.load import Settings, load_settings
from gpueff.slurm.accounting import admin_level
from gpueff.slurm.command import SlurmError, impatient, is_usual_dir
from gpueff.slurm.slurm_conf import HOOKS, SlurmConf, read_slurm_conf, script_text
from gpueff.spool import creation
from gpueff.spool.collector_host import claim_role, other_collector
from gpueff.spool.service_account import as_account, collector_account
from gpueff.spool.shared import SharedDirectory


def install(config: str, in_prefix: bool, with_database: bool) -> Outcome:
    safety.refuse_others_hooks(config)
    is_new = write_config(config, in_prefix)
    done = [
        f"{'Wrote' if is_new else 'Kept'} {config}, and wrote the hooks in {hooks_dir(config)}."
    ]
    settings = _load(config)
    if with_database and (other := other_collector(settings)):
        with_database = False
        done.append(
            f"The collector runs on {other}, so this host gets no database. To move it here, run "
            f"`{own_command(settings, 'collect', '--take-over')}`."
        )
    slurm_conf = read_slurm_conf(settings.slurm)
    outcome = Outcome(config, settings, slurm_conf, with_database, done)
    if (account := collector_account(settings)) and account.pw_uid:
        outcome.account = account.pw_name
    if slurm_conf.release and with_database:  # A thousand nodes need not all ask slurmdbd.
        try:
            outcome.admin_level = admin_level(settings.slurm, outcome.account or "root")
            outcome.accounting = "up"
        except SlurmError:
            outcome.accounting = "down"
    is_accounting_up = outcome.accounting == "up"
    for section, key, value, why in _settings_to_add(
        config, settings, slurm_conf, is_new, is_accounting_up
    ):
        if add_setting(config, section, key, value) and why:
            outcome.done.append(f'{why}, so gpueff.toml now has [{section}] {key} = "{value}".')
    settings = outcome.settings = _load(config)
    outcome.done += _dropped_chains(config, settings)
    safety.refuse_circles(config, settings, slurm_conf)
    published_chain.refuse_lost_programs(config, settings, slurm_conf, with_database)
    layout.write_stubs(config, settings)
    cli_filter.write_filter(config, settings, slurm_conf.value("ClusterName"))
    outcome.cautions += safety.trust_cautions(config, slurm_conf)
    outcome.cautions += safety.role_cautions(settings, with_database)
    _make_state(settings, slurm_conf, with_database, is_accounting_up)
    if with_database:
        published_chain.publish_chain(settings, slurm_conf)
        _keep_imported(outcome)
    outcome.privacy = comment_privacy(settings) if is_accounting_up else None
    outcome.plans = _plans(config, settings, slurm_conf)
    return outcome


def _keep_imported(outcome: Outcome) -> None:
    try:
        if count := adopt_own_import(outcome.settings):
            outcome.done.append(f"Copied {counted(count, 'imported run')} into the database.")
    except GpueffError as error:
        outcome.cautions.append(f"Your earlier import was not copied: {error}.")


def _make_state(
    settings: Settings, slurm_conf: SlurmConf, with_database: bool, is_accounting_up: bool
) -> None:
    # On a node, a new one would lie under an empty mount point, where no collector finds a record.
    was_there = SharedDirectory(settings).exists()
    has_shared = with_database or settings.one_machine or was_there
    if has_shared:
        creation.make_shared_directory(settings)
    if with_database:
        if not was_there:  # On an older site, the next pass shows which host collects.
            with as_account(collector_account(settings)):
                claim_role(settings)
        creation.make_database_folder(settings)
        layout.make_database(settings)
        creation.link_database(settings)
        if is_accounting_up:
            refresh_privacy(settings, at_once=True)
        if is_accounting_up or settings.service.access != "auto":
            layout.follow_privacy(settings)
    if has_shared and slurm_conf.lines:
        layout.publish_first_inventory(settings)
    creation.make_local_directory(settings)


def _load(config: str) -> Settings:
    settings = load_settings(config)
    settings.slurm = impatient(settings.slurm)
    return settings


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
