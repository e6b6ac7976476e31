"""Writes the first gpueff.toml, and adds what setup finds out without touching the admin's text."""

import json
import os
import re
import stat
from collections.abc import Iterator
from typing import Any

import tomli

from gpueff.admin.setup.stubs import ETC
from gpueff.base.files import write_atomically
from gpueff.settings.load import PREFIX_MARKER


def write_config(config: str, in_prefix: bool) -> bool:
    """False if there was one already, which stays as it is."""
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
    """False where the admin has set that key."""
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
    with open(config, encoding="utf-8", newline="") as stream:
        return key in _meaning(stream.read()).get(section, {})


def with_setting(text: str, section: str, key: str, value: str) -> str | None:
    """None unless the text can be made to mean the same, and that one new key besides."""
    wanted = _meaning(text)
    if key in wanted.setdefault(section, {}):
        return None
    wanted[section][key] = value
    for draft in _drafts(text, section, key, json.dumps(value, ensure_ascii=False)):
        try:
            if _meaning(draft) == wanted:
                return draft
        except tomli.TOMLDecodeError:
            continue
    return None


def _drafts(text: str, section: str, key: str, value: str) -> Iterator[str]:
    newline = "\r\n" if "\r\n" in text else "\n"
    line = f"{key} = {value}"
    for default in re.finditer(rf"(?m)^#{key} = [^\r\n]*", text):
        # Not a value that the admin has put aside.
        if default[0].endswith(('""', '"auto"', '"text"')):
            yield text[: default.start()] + line + text[default.end() :]
    for header in re.finditer(rf"(?im)^\ufeff?[ \t]*\[\W*{section}\W*?\][^\r\n]*", text):
        yield text[: header.end()] + newline + line + text[header.end() :]
    yield f"{text}{newline}[{section}]{newline}{line}{newline}"


def _meaning(text: str) -> dict[str, Any]:
    def tidy(table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return {key.lower().replace("-", "_"): tidy(value) for key, value in table.items()}

    return dict(tidy(tomli.loads(re.sub("\r\n?", "\n", text.removeprefix("\ufeff")))))
