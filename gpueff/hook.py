"""The one entry for all that stubs, recorders and shippers launch: `-m gpueff.hook ROLE ...`.

Stubs and running recorders outlast an upgrade. So the roles and their arguments keep their
meaning in every release, while the modules behind them may move.
"""

import sys
from importlib import import_module

# Each role's module and its function, which takes the arguments after the role.
ROLES = {
    "prolog": ("slurm_hooks.lifecycle.prolog_epilog", "prolog_main"),
    "epilog": ("slurm_hooks.lifecycle.prolog_epilog", "epilog_main"),
    "summary": ("reports.job.summary", "main"),
    "mailprog": ("reports.notify.mailprog", "main"),
    "recorder": ("slurm_hooks.recorder.process", "main"),
    "other-gpus": ("slurm_hooks.recorder.other_gpus", "main"),
    "shipper": ("slurm_hooks.shipper.shipper", "main"),
    "pyslurm": ("slurm.pyslurm_child", "main"),
    "agent": ("standalone.agent.agent", "main"),
}


def main(words: list[str]) -> int | None:
    if not words or words[0] not in ROLES:
        sys.exit(f"usage: python -m gpueff.hook {'|'.join(ROLES)} ...")
    module, function = ROLES[words[0]]
    status: int | None = getattr(import_module(f"gpueff.{module}"), function)(words[1:])
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
