"""Writes the first gpueff.toml, and adds what setup finds out without touching the admin's text."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

import tomli
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Comment, Table

from gpueff.admin.setup.stubs import ETC
from gpueff.base.files import write_atomically
from gpueff.settings.load import PREFIX_MARKER, SYSTEM_STATE_DIR, Settings, settings_from

_BOM = "\ufeff"
_LINE_END = re.compile("\r\n?|\n")


def config_text(config: str) -> str:
    """The file's text or, where there is none yet, the default one's."""
    path = Path(config) if os.path.lexists(config) else ETC / "gpueff.toml"
    return path.read_bytes().decode()


def settings_in(text: str, config: str, in_prefix: bool) -> Settings:
    """The settings that the file would give with this text."""
    home = os.path.dirname(config)
    has_own_state = in_prefix or os.path.exists(prefix_marker(config))
    settings = settings_from(tomli.loads(_plain(text)), home if has_own_state else SYSTEM_STATE_DIR)
    settings.file = config
    return settings


def prefix_marker(config: str) -> str:
    return os.path.join(os.path.dirname(config), PREFIX_MARKER)


def write_first_files(config: str, in_prefix: bool) -> None:
    """Writes the default file and the mark of a prefix, where they are missing."""
    os.makedirs(os.path.dirname(config), exist_ok=True)
    if in_prefix and not os.path.exists(prefix_marker(config)):
        note = b"gpueff keeps its records and database in this directory while this file exists.\n"
        write_atomically(prefix_marker(config), note)
    if not os.path.lexists(config):
        write_atomically(config, config_text(config).encode())


def add_setting(config: str, section: str, key: str, value: str) -> bool:
    """Adds a key to the file, and says whether it did. One that the admin has set stays."""
    text = with_setting(config_text(config), section, key, value)
    if text is None:
        return False
    before = os.stat(config)
    write_atomically(config, text.encode(), stat.S_IMODE(before.st_mode))
    if os.geteuid() == 0:
        os.chown(config, before.st_uid, before.st_gid)
    return True


def is_set(text: str, section: str, key: str) -> bool:
    """Whether the text states that key, be it as its default."""
    document = tomlkit.parse(_plain(text))
    table = document.get(_as_written(section, document), {})
    return _as_written(key, table) in table


def with_setting(text: str, section: str, key: str, value: str) -> str | None:
    """The text with one more key, or None if it has that key or cannot take it."""
    try:
        document = tomlkit.parse(_plain(text))
        table = document.setdefault(_as_written(section, document), {})
        if _as_written(key, table) in table:
            return None
        if not (isinstance(table, Table) and _replace_placeholder(table, key, value)):
            table[key] = value
    except TOMLKitError:
        return None
    line_end = _LINE_END.search(text)
    edited = document.as_string().replace("\n", line_end[0] if line_end else "\n")
    return _BOM + edited if text.startswith(_BOM) else edited


def _plain(text: str) -> str:
    return _LINE_END.sub("\n", text.removeprefix(_BOM))


def _replace_placeholder(table: Table, key: str, value: str) -> bool:
    """Sets the key in place of its commented default, and says whether there was one."""
    defaults = {f'#{key} = "{default}"' for default in ("", "auto", "text")}
    lines = table.value.body
    for position, (_, line) in enumerate(lines):
        if isinstance(line, Comment) and line.trivia.comment in defaults:
            lines[position] = (tomlkit.key(key), tomlkit.item(value))
            return True
    return False


def _as_written(name: str, keys: Iterable[str]) -> str:
    """A name as the file spells it, if it has it: `Task-Epilog` is `task_epilog`."""
    return next((key for key in keys if key.lower().replace("-", "_") == name), name)
