"""Works out how each of gpueff's hooks runs together with the site's own."""

import os
from dataclasses import dataclass, field

from gpueff.admin.setup.stubs import chain_key, chained_program, hook_path, runs_hook, stub_values
from gpueff.settings.load import Settings
from gpueff.slurm.slurm_conf import HOOKS, SlurmConf, script_text


@dataclass
class Plan:
    """What slurm.conf should say for one hook."""

    hook: str
    programs: list[str] = field(default_factory=list)  # One for each line in slurm.conf.
    note: str = ""
    # What [hooks] must name first. Until it does, our line would put an end to the site's program.
    to_chain: str = ""

    def lines(self) -> list[str]:
        return [conf_line(self.hook, program) for program in self.programs]


def conf_line(hook: str, program: str) -> str:
    return f'{HOOKS[hook]}="{program}"' if " " in program else f"{HOOKS[hook]}={program}"


def plan_hook(hook: str, slurm_conf: SlurmConf, config: str, settings: Settings) -> Plan:
    ours, key = hook_path(config, hook), HOOKS[hook]
    chained = chained_program(settings, hook)
    named = [program for program in slurm_conf.programs(hook) if program != ours]
    for program in named:
        if any(runs_hook(file, config, hook) for file in slurm_conf.files(program)):
            return Plan(hook, note=f"The site's {key}, {program}, runs gpueff's already.")
    others = [
        program
        for program in (_behind_old_stub(slurm_conf, program) for program in named)
        if program and not _is_chained(slurm_conf, hook, program, chained)
    ]
    if not others:
        return Plan(hook, [ours], f"gpueff's {key} calls the site's, {chained}." if chained else "")
    if slurm_conf.takes_several(hook) or len(others) > 1:
        # A site's hook may reset a GPU, which an open NVML client would block.
        programs = [*others, ours] if hook == "prolog" else [ours, *others]
        place = "last" if hook == "prolog" else "first"
        return Plan(hook, programs, f"Keep the order of the {key} lines: gpueff's comes {place}.")
    return _plan_chain(hook, slurm_conf, others[0], chained)


def _behind_old_stub(slurm_conf: SlurmConf, program: str) -> str:
    """The program itself or, for another installation's stub, the one that this calls."""
    values = stub_values(script_text(slurm_conf.beside_conf(program)))
    return values.get("chained", "") if values else program


def _is_chained(slurm_conf: SlurmConf, hook: str, program: str, chained: str) -> bool:
    if _is_shipped(slurm_conf, hook, program):
        return os.path.basename(chained) == program
    return slurm_conf.beside_conf(program) == chained


def _is_shipped(slurm_conf: SlurmConf, hook: str, program: str) -> bool:
    return slurm_conf.ships(hook) and "/" not in program


def _plan_chain(hook: str, slurm_conf: SlurmConf, program: str, chained: str) -> Plan:
    key, setting = HOOKS[hook], f"[hooks] {chain_key(hook)}"
    start = f"There is no {key} line here, since it would replace the site's {program}."
    if _is_shipped(slurm_conf, hook, program):
        cure = "Slurm sends that file out only while slurm.conf names it, so copy it to every node"
        return Plan(hook, note=f"{start} {cure}, set {setting} to its path and run setup again.")
    path = slurm_conf.beside_conf(program)
    cure = f'Set {setting} to "{path}"' + (f' in place of "{chained}"' if chained else "")
    return Plan(hook, note=f"{start} {cure} and run setup again.", to_chain=path)
