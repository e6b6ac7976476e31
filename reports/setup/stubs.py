"""The shell stubs that slurm.conf names."""

import os
import re
import shlex
import sys
from pathlib import Path

import slurm_hooks
from slurm_hooks.config.settings import Settings

ETC = Path(slurm_hooks.__file__).with_name("etc")
# Each stub's name, and the key in slurm.conf that takes it.
HOOKS = {
    "prolog": "Prolog",
    "epilog": "Epilog",
    "task-epilog": "TaskEpilog",
    "mailprog": "MailProg",
}


def hook_path(config: str, name: str) -> str:
    return os.path.join(os.path.dirname(config), "hooks", name)


def off_file(config: str) -> str:
    return os.path.join(os.path.dirname(config), "gpueff.off")


def stub_text(name: str, config: str, settings: Settings) -> str:
    values = {
        "CONFIG": config,
        "PYTHON": sys.executable,
        "LOCAL_DIR": settings.paths.local_dir,
        "OFF_FILE": off_file(config),
        # What is left is for the shell and for the kill.
        "DEADLINE_S": f"{settings.hooks.deadline_s - 0.5:g}",
        "CHAINED": getattr(settings.hooks, name.replace("-", "_")),
    }
    parts = [(ETC / "hooks" / f"{part}.sh").read_text("utf-8") for part in ("common", name)]
    return re.sub("@([A-Z_]+)@", lambda mark: shlex.quote(values[mark[1]]), "\n".join(parts))
