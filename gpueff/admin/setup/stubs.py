"""The shell stubs that slurm.conf names."""

import os
import re
import shlex
import sys
from pathlib import Path

import gpueff
from gpueff.settings.load import Settings
from gpueff.slurm.slurm_conf import SlurmConf, script_text

ETC = Path(gpueff.__file__).with_name("etc")
NODE_HOOKS = ("prolog", "epilog", "task-epilog")
_ASSIGNMENT = re.compile(r"^gpueff_(\w+)=(.*)$", re.MULTILINE)


def hooks_dir(config: str) -> str:
    return os.path.join(os.path.dirname(config), "hooks")


def hook_path(config: str, name: str) -> str:
    return os.path.join(hooks_dir(config), name)


def off_file(config: str) -> str:
    return os.path.join(os.path.dirname(config), "gpueff.off")


def chain_key(name: str) -> str:
    """The key in [hooks] that names the site's own program."""
    return name.replace("-", "_")


def chained_program(settings: Settings, name: str) -> str:
    """The site's own program or pattern, which that stub is to call. Empty for none."""
    return str(getattr(settings.hooks, chain_key(name)))


def stub_text(name: str, config: str, settings: Settings) -> str:
    values = {
        "CONFIG": config,
        "PYTHON": sys.executable,
        "LOCAL_DIR": settings.paths.local_dir,
        "OFF_FILE": off_file(config),
        # What is left is for the shell and for the kill.
        "DEADLINE_S": f"{settings.hooks.deadline_s - 0.5:g}",
        "CHAINED": chained_program(settings, name),
        "WHOLE_NODE_PARTITIONS": ",".join(settings.recorder.whole_node_partitions),
    }
    parts = [(ETC / "hooks" / f"{part}.sh").read_text("utf-8") for part in ("common", name)]
    return filled_in("\n".join(parts), values)


def filled_in(script: str, values: dict[str, str]) -> str:
    """The script with a value, quoted for the shell, in place of each @NAME@."""
    return re.sub("@([A-Z_]+)@", lambda mark: shlex.quote(values[mark[1]]), script)


def stub_values(text: str) -> dict[str, str]:
    """What setup wrote into a stub, such as "config" and "python". Empty for another program."""
    head = text.partition("\n\n")[0]
    try:
        values = {key: "".join(shlex.split(value)) for key, value in _ASSIGNMENT.findall(head)}
    except ValueError:
        return {}
    return values if "config" in values else {}


def runs_hook(path: str, config: str, name: str) -> bool:
    """Whether a program is this installation's stub, a copy of it, or a script that calls it."""
    text, ours = script_text(path), hook_path(config, name)
    if values := stub_values(text):
        return values["config"] == config
    return path == ours or ours in re.sub(r"(?m)^\s*#.*", "", text)


def own_files(slurm_conf: SlurmConf, hook: str, config: str) -> list[str]:
    """The programs through which Slurm runs this installation's hook."""
    return [file for file in slurm_conf.hook_files(hook) if runs_hook(file, config, hook)]
