"""What setup did and found on this host."""

from dataclasses import dataclass, field
from typing import Literal

from gpueff.admin.setup.changes import Changes
from gpueff.admin.setup.comments import CommentPrivacy
from gpueff.admin.setup.hook_chaining import Plan
from gpueff.admin.setup.stubs import NODE_HOOKS, own_files
from gpueff.settings.load import Settings
from gpueff.slurm.slurm_conf import SlurmConf

# A "node" is a compute or a login node: without slurm.conf, setup cannot tell which.
HostKind = Literal["collector", "controller", "compute", "login", "node", "image"]


@dataclass
class Outcome:
    config: str
    settings: Settings
    slurm_conf: SlurmConf
    kind: HostKind
    changes: Changes
    notes: list[str] = field(default_factory=list)  # Sentences on the changes.
    cautions: list[str] = field(default_factory=list)
    plans: dict[str, Plan] = field(default_factory=dict)  # Of hooks that no SPANK plugin runs.
    account: str | None = None  # The collector's, if this host has it.
    admin_level: str | None = None  # That account's; None also if slurmdbd does not know it.
    accounting: Literal["not asked", "down", "up"] = "not asked"
    privacy: CommentPrivacy | None = None  # None where Slurm was not asked, or did not answer.

    @property
    def with_database(self) -> bool:
        return self.kind == "collector"

    @property
    def line_plans(self) -> list[Plan]:
        """Those whose lines are not optional."""
        return [plan for hook, plan in self.plans.items() if hook in NODE_HOOKS]

    @property
    def is_in_slurm_conf(self) -> bool:
        """Whether slurm.conf has all of the lines already."""
        slurm_conf = self.slurm_conf
        return "alloc" in map(str.lower, slurm_conf.prolog_flags) and all(
            plan.programs == slurm_conf.programs(plan.hook)
            if plan.programs
            else own_files(slurm_conf, plan.hook, self.config)
            for plan in self.line_plans
        )
