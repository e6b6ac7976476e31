"""The site's programs that gpueff's hooks call, as published for every host to compare with."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpueff.admin.setup.config_file import is_set
from gpueff.admin.setup.stubs import NODE_HOOKS, chain_key, chained_program, own_files
from gpueff.base.errors import GpueffError
from gpueff.model.codec import encode, read_record
from gpueff.settings.load import Settings
from gpueff.slurm.slurm_conf import HOOKS, SlurmConf
from gpueff.spool.names import HOOKS_FILE
from gpueff.spool.service_account import as_account, collector_account
from gpueff.spool.shared import SharedDirectory


@dataclass
class _Chain:
    """The published file. It is only compared, never run: the service account can write it."""

    cluster: str = ""
    programs: dict[str, str] = field(default_factory=dict)  # By hook.


@dataclass
class LostProgram:
    hook: str
    program: str

    @property
    def line(self) -> str:
        """The line for [hooks] that names it."""
        return f"{chain_key(self.hook)} = {json.dumps(self.program, ensure_ascii=False)}"

    @property
    def cause(self) -> str:
        return (
            f"gpueff's {HOOKS[self.hook]} calls {self.program} on this site, but this "
            "gpueff.toml does not name it, so it would not run here"
        )


def publish_chain(settings: Settings, slurm_conf: SlurmConf) -> None:
    with as_account(collector_account(settings)):
        SharedDirectory(settings).publish(HOOKS_FILE, _content(settings, slurm_conf))


def is_chain_current(settings: Settings, slurm_conf: SlurmConf) -> bool:
    with as_account(collector_account(settings)):
        return SharedDirectory(settings).read(HOOKS_FILE) == _content(settings, slurm_conf)


def _content(settings: Settings, slurm_conf: SlurmConf) -> bytes:
    programs = {hook: program for hook in HOOKS if (program := chained_program(settings, hook))}
    return encode(_Chain(_cluster(slurm_conf), programs))


def is_chain_published(settings: Settings) -> bool:
    return SharedDirectory(settings).read(HOOKS_FILE) is not None


def is_chain_damaged(settings: Settings) -> bool:
    return is_chain_published(settings) and _read_chain(settings) is None


def _read_chain(settings: Settings) -> _Chain | None:
    return read_record(_Chain, SharedDirectory(settings).path(HOOKS_FILE))


def lost_programs(settings: Settings, slurm_conf: SlurmConf) -> Iterator[LostProgram]:
    """Those of the published chain that neither slurm.conf nor this host's settings name."""
    chain = _read_chain(settings) or _Chain()
    if chain.cluster and _cluster(slurm_conf) not in ("", chain.cluster):
        return  # Another cluster that shares the directory has hooks of its own.
    for hook in HOOKS if slurm_conf.is_controller else NODE_HOOKS:
        program = chain.programs.get(hook)
        named = map(slurm_conf.beside_conf, slurm_conf.programs(hook))
        if program and program not in (chained_program(settings, hook), *named):
            yield LostProgram(hook, program)


def refuse_lost_programs(
    config: str, text: str, settings: Settings, slurm_conf: SlurmConf, with_database: bool
) -> None:
    """Raises for a lost program, unless the admin is ending it on the collector's host."""
    for lost in lost_programs(settings, slurm_conf):
        key = chain_key(lost.hook)
        is_bypassed = slurm_conf.lines and not own_files(slurm_conf, lost.hook, config)
        if not (with_database and (is_bypassed or is_set(text, "hooks", key))):
            raise GpueffError(
                f"{lost.cause}; put {lost.line} in [hooks] of {config} or, to change the site's "
                f'chain, first set {key} on the collector\'s host ("" for none) and run setup there'
            )


def _cluster(slurm_conf: SlurmConf) -> str:
    return slurm_conf.value("ClusterName").lower()
