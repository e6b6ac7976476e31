"""The optional cli_filter.lua, which prints the note at submission."""

import hashlib
import os
import re
import shlex
import sys

from gpueff.admin.setup.stubs import ETC, hook_path, off_file
from gpueff.base.files import write_atomically
from gpueff.settings.load import Settings
from gpueff.slurm.slurm_conf import SlurmConf, script_text
from gpueff.spool.names import WORKLOADS

FILE_NAME = "cli_filter.lua"
_FIRST_WORDS = "-- Written by `gpueff setup`."


def filter_text(config: str, settings: Settings, cluster: str) -> str:
    values = {
        "CLUSTER": cluster.lower(),
        "PYTHON": sys.executable,
        "EDITION": edition(config, settings),
        **_places(config, settings),
    }
    return re.sub("@([A-Z_]+)@", lambda mark: _lua_string(values[mark[1]]), _template())


def edition(config: str, settings: Settings) -> str:
    """A digest of the filter's code and places, by which doctor knows an old copy."""
    text = f"{_template()}{_places(config, settings)!a}"
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _template() -> str:
    return (ETC / "hooks" / FILE_NAME).read_text("utf-8")


def _places(config: str, settings: Settings) -> dict[str, str]:
    workloads = os.path.join(settings.paths.shared_dir, WORKLOADS)
    return {"WORKLOADS_DIR": workloads, "OFF_FILE": off_file(config)}


def _lua_string(text: str) -> str:
    escaped = re.sub(rb"[^\w ./+-]", lambda byte: b"\\%03d" % byte[0][0], os.fsencode(text))
    return f'"{escaped.decode()}"'


def due_filter_text(config: str, settings: Settings, cluster: str = "") -> str | None:
    """The text to write, if any. Without a cluster, it keeps the one that the file names."""
    path = hook_path(config, FILE_NAME)
    present = script_text(path)
    if present and not present.startswith(_FIRST_WORDS):
        return None  # It is the site's own.
    if not cluster:
        named = re.search(r'^local cluster = "([\w.+-]*)"$', present, re.MULTILINE)
        cluster = named[1] if named else ""
    text = filter_text(config, settings, cluster)
    return text if text != present or os.stat(path).st_mode & 0o777 != 0o644 else None


def write_filter(config: str, settings: Settings, cluster: str = "") -> None:
    """Writes it beside the stubs."""
    if text := due_filter_text(config, settings, cluster):
        write_atomically(hook_path(config, FILE_NAME), text.encode())


def has_filter(text: str, config: str) -> bool:
    """Whether the Lua text is our filter, holds it or loads it."""
    code = re.sub(r"(?m)^\s*--.*", "", text)
    return _FIRST_WORDS in text or hook_path(config, FILE_NAME) in code


def loading_line(config: str) -> str:
    """The last line for a site's own filter. It does nothing once the file is gone."""
    return f"pcall(dofile, {_lua_string(hook_path(config, FILE_NAME))})"


def copy_command(config: str, slurm_conf: SlurmConf) -> str:
    """Installs a copy. A link would stop every submission once gpueff is gone."""
    target = slurms_filter_path(slurm_conf)
    return shlex.join(["install", "-m", "644", hook_path(config, FILE_NAME), target])


def _plugins(slurm_conf: SlurmConf) -> list[str]:
    named = slurm_conf.value("CliFilterPlugins").split(",")
    return [plugin.removeprefix("cli_filter/") for plugin in named if plugin]


def is_plugin_on(slurm_conf: SlurmConf) -> bool:
    return "lua" in _plugins(slurm_conf)


def plugins_line(slurm_conf: SlurmConf) -> str:
    """The line for slurm.conf, with the site's other plugins."""
    return f"CliFilterPlugins={','.join(dict.fromkeys([*_plugins(slurm_conf), 'lua']))}"


def slurms_filter_path(slurm_conf: SlurmConf) -> str:
    """The file that Slurm loads."""
    named = re.search("cli_filter_lua_path=([^,]+)", slurm_conf.value("CliFilterParameters"))
    return named[1] if named else slurm_conf.beside_conf(FILE_NAME)
