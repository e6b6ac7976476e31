"""Reads slurm.conf and gres.conf, for when Slurm's commands are out of reach or too costly."""

import glob
import os
import re

from gpueff.settings.recording import DEFAULT_SLURM_CONF, Slurm

Line = dict[str, str]  # Keys in lower case, in the order written.

_PAIR = re.compile(r'(\w+)\s*=\s*(?:"([^"]*)"|(\S*))')
_COMMENT = re.compile(r"(?<!\\)#.*")
_MAX_INCLUDE_DEPTH = 8


def slurm_conf_path(slurm: Slurm) -> str:
    if named := os.environ.get("SLURM_CONF") or slurm.conf:
        return named
    # The last is where slurmd caches the files of a configless cluster.
    places = (DEFAULT_SLURM_CONF, "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf")
    return next(filter(os.path.exists, places), DEFAULT_SLURM_CONF)


def read_conf(path: str, cluster: str = "", _depth: int = 0) -> list[Line]:
    """A file's lines, with every Include in its place. Raises OSError if it is unreadable."""
    with open(path, encoding="utf-8", errors="replace") as stream:
        text = re.sub(r"\\[ \t]*\n", "", _COMMENT.sub("", stream.read()))
    lines: list[Line] = []
    for words in map(str.strip, text.splitlines()):
        if words.lower().startswith(("include ", "include\t")) and _depth < _MAX_INCLUDE_DEPTH:
            name = words.split()[1].replace("%c", cluster)
            for included in sorted(glob.glob(os.path.join(os.path.dirname(path), name))):
                lines += read_conf(included, cluster, _depth + 1)
        elif line := {key.lower(): quoted or bare for key, quoted, bare in _PAIR.findall(words)}:
            cluster = line.get("clustername", cluster)
            lines.append(line)
    return lines


def setting(lines: list[Line], key: str) -> str | None:
    """A cluster-wide value; the last one counts."""
    return next((line[key] for line in reversed(lines) if key in line), None)


def with_defaults(lines: list[Line], kind: str) -> list[Line]:
    """The `nodename` or `partitionname` lines, each with what DEFAULT lines gave it."""
    defaults: Line = {}
    found = []
    for line in lines:
        if line.get(kind, "").upper() == "DEFAULT":
            defaults = {**defaults, **line}
        elif kind in line:
            found.append({**defaults, **line})
    return found
