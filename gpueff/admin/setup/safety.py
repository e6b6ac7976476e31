"""What setup refuses to do, and what it warns of."""

import os
from collections.abc import Iterator

from gpueff.admin.setup.stubs import chain_key, chained_program, hook_path, runs_hook, stub_values
from gpueff.admin.setup.trust import CODE_PATHS, weaknesses
from gpueff.base.errors import GpueffError
from gpueff.settings.load import Settings
from gpueff.slurm.slurm_conf import HOOKS, SlurmConf, script_text
from gpueff.spool.shared import SharedDirectory


def refuse_others_hooks(config: str) -> None:
    """Raises if setup would replace hooks that are not this file's. Slurm may be running them."""
    paths = (hook_path(config, hook) for hook in HOOKS)
    texts = {path: text for path in paths if (text := script_text(path))}
    owners = {values["config"] for values in map(stub_values, texts.values()) if values}
    if texts and not owners:
        raise GpueffError(
            f"{min(texts)} is not gpueff's, and setup would replace it; "
            "keep gpueff.toml in a directory of its own"
        )
    for owner in owners:
        is_beside = os.path.dirname(owner) == os.path.dirname(config) and os.path.exists(owner)
        if is_beside and not os.path.exists(config):
            raise GpueffError(f"there is no {config}, and the hooks there belong to {owner}")


def refuse_circles(config: str, settings: Settings, slurm_conf: SlurmConf) -> None:
    for hook in HOOKS:
        chained, key = chained_program(settings, hook), f"[hooks] {chain_key(hook)}"
        if chained and not (chained.startswith("/") and chained.isprintable()):
            raise GpueffError(f"{key} must be a full path, not {chained}")
        if chained and any(runs_hook(file, config, hook) for file in slurm_conf.files(chained)):
            raise GpueffError(
                f"{key} leads back to gpueff's hook, which would call itself for ever"
            )


def trust_cautions(config: str, slurm_conf: SlurmConf) -> Iterator[str]:
    run_by_root = (hook_path(config, "prolog"), config, *CODE_PATHS)
    found = (each for path in run_by_root for each in weaknesses(path, slurm_conf.trusted_uids))
    if weakness := next(found, None):
        yield f"Slurm would run these hooks as root, which is unsafe while {weakness.cause}."


def role_cautions(settings: Settings, with_database: bool) -> Iterator[str]:
    """Warnings on this host's role. Call it before the directories and the database are made."""
    if settings.one_machine:
        return
    paths, has_shared = settings.paths, SharedDirectory(settings).exists()
    if not (with_database or has_shared):
        yield (
            f"{paths.shared_dir} is not mounted here, or setup has not run on the collector's "
            "host. Records wait on this host until both are done."
        )
    elif with_database and has_shared and not os.path.exists(paths.database):
        yield (
            f"{paths.shared_dir} was set up before, and this host had no database. If the "
            f"collector runs on another host, remove {paths.database} here and use --no-database "
            "from now on: of two collectors, the second is refused."
        )
