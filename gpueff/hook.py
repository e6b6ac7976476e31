"""The one entry for all that stubs, recorders and shippers launch: `-m gpueff.hook ROLE ...`.

Stubs and running recorders outlast an upgrade. So the roles and their arguments keep their
meaning in every release, while the modules behind them may move. Each role loads only what it
needs, since Slurm waits for some of them.
"""

import sys
from collections.abc import Callable
from importlib import import_module

Role = Callable[[list[str]], int | None]  # From the arguments after its name to the exit status.


def _function(module: str, name: str = "main") -> Role:
    return lambda arguments: getattr(import_module(f"gpueff.{module}"), name)(arguments)


def _ship(arguments: list[str]) -> None:
    """Empties a node's outbox. On one machine, root's part of collecting comes first."""
    from gpueff.settings.load import load_settings
    from gpueff.slurm_hooks.shipper.shipper import prepare, ship, shipper_process

    config, local_dir, node_name = arguments
    with shipper_process(local_dir, node_name) as node:
        settings = load_settings(config)
        prepare(settings, node)
        if settings.one_machine:
            from gpueff.collector.host import prepare_as_root

            prepare_as_root(settings)
        ship(settings, node)


def _collect(arguments: list[str]) -> int:
    """Makes the collector's pass that a shipper asks for on one machine."""
    from gpueff.cli.main import main

    (config,) = arguments
    return main(["collect", "--quiet", "--config", config])


def _probe(arguments: list[str]) -> None:
    """Fails unless this Python can load what a node runs, and open the configuration."""
    (config,) = arguments
    for module in ("slurm_hooks.recorder.job_recorder", "settings.load", "advice.judge"):
        import_module(f"gpueff.{module}")
    open(config).close()


ROLES: dict[str, Role] = {
    "prolog": _function("slurm_hooks.lifecycle.prolog_epilog", "prolog_main"),
    "epilog": _function("slurm_hooks.lifecycle.prolog_epilog", "epilog_main"),
    "summary": _function("cli.summary"),
    "mailprog": _function("cli.mailprog"),
    "recorder": _function("slurm_hooks.recorder.process"),
    "other-gpus": _function("slurm_hooks.recorder.other_gpus"),
    "shipper": _ship,
    "collect": _collect,
    "probe": _probe,
    "pyslurm": _function("slurm.pyslurm_child"),
    "agent": _function("standalone.agent.agent"),
    "record": _function("standalone.record.node"),
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in ROLES:
        sys.exit(f"usage: python -m gpueff.hook {'|'.join(ROLES)} ...")
    sys.exit(ROLES[sys.argv[1]](sys.argv[2:]))
