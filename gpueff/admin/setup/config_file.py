"""Writes the first gpueff.toml, and adds what setup finds out without touching the admin's text."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Comment, Table

from gpueff.admin.setup.stubs import ETC
from gpueff.base.files import write_atomically
from gpueff.settings.load import PREFIX_MARKER

_BOM = "\ufeff"
_LINE_END = re.compile("\r\n?|\n")


def write_config(config: str, in_prefix: bool) -> bool:
    """Writes the default file, and says whether it did. One that is there stays as it is."""
    home = os.path.dirname(config)
    os.makedirs(home, exist_ok=True)
    marker = os.path.join(home, PREFIX_MARKER)
    if in_prefix and not os.path.exists(marker):
        note = b"gpueff keeps its records and database in this directory while this file exists.\n"
        write_atomically(marker, note)
    if os.path.lexists(config):
        return False
    write_atomically(config, (ETC / "gpueff.toml").read_bytes())
    return True


def add_setting(config: str, section: str, key: str, value: str) -> bool:
    """Adds a key to the file, and says whether it did. One that the admin has set stays."""
    with open(config, encoding="utf-8", newline="") as stream:
        text = with_setting(stream.read(), section, key, value)
    if text is None:
        return False
    before = os.stat(config)
    write_atomically(config, text.encode(), stat.S_IMODE(before.st_mode))
    if os.geteuid() == 0:
        os.chown(config, before.st_uid, before.st_gid)
    return True


def is_set(config: str, section: str, key: str) -> bool:
    """Whether the file states that key, be it as its default."""
    document = tomlkit.parse(Path(config).read_text("utf-8-sig"))
    table = document.get(_as_written(section, document), {})
    return _as_written(key, table) in table


def with_setting(text: str, section: str, key: str, value: str) -> str | None:
    """The text with one more key, or None if it has that key or cannot take it."""
    body = text.removeprefix(_BOM)
    try:
        document = tomlkit.parse(_LINE_END.sub("\n", body))
        table = document.setdefault(_as_written(section, document), {})
        if _as_written(key, table) in table:
            return None
        if not (isinstance(table, Table) and _replace_placeholder(table, key, value)):
            table[key] = value
    except TOMLKitError:
        return None
    line_end = _LINE_END.search(body)
    edited = document.as_string().replace("\n", line_end[0] if line_end else "\n")
    return _BOM + edited if text.startswith(_BOM) else edited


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
