"""The man pages: gpueff.1 from the parsers, and gpueff.toml.5 from the default file."""

import re
from collections.abc import Iterator

from argparse_manpage.compat import get_reproducible_date  # type: ignore[import-untyped]
from argparse_manpage.manpage import Manpage  # type: ignore[import-untyped]

from gpueff import __version__
from gpueff.settings.load import SYSTEM_CONFIG, SYSTEM_STATE_DIR
from payload.commands import whole_parser
from payload.places import CHECKOUT

_MANUAL = "gpueff manual"
_RAGGED = ".ds AD l\n.nr HY 0\n.ad l\n.nh"  # A hyphenated flag or path could not be pasted.
_DOCS = "The manual is in\n.IR /usr/share/doc/gpueff ."
_FINDING = f"""The first of these: the file that
.B \\-\\-config
names, the one that
.B GPUEFF_CONFIG
names,
.I gpueff.toml
beside slurm.conf, and
.IR {SYSTEM_CONFIG} ."""
_MORE = {
    "exit status": "0 done, 1 failed or no such job, 2 wrong usage.",
    "environment": ".TP\n.B GPUEFF_QUIET\nSet to 1, it keeps the summary out of a job's output.",
    "files": f".TP\nSettings\n{_FINDING}\n.TP\nRecords and database\n"
    f"By default in\n.IR {SYSTEM_STATE_DIR} .",
    "see also": f".BR gpueff.toml (5),\n.BR sacct (1),\n.BR sbatch (1).\n{_DOCS}",
}
_SYNOPSIS = (
    ".B gpueff\n.RI [ OPTION ...]\n.RI [ JOBID ...]\n.br\n"
    ".B gpueff\n.I COMMAND\n.RI [ OPTION ...]\n.RI [ ARGUMENT ...]"
)
_KEY = re.compile(r"#(\w+) (= .*)")
_EXAMPLE = re.compile(r"#(?:\s{2,}|(?=\S))(.*)")


def command_page() -> str:
    parser = whole_parser(for_manual=True)
    page = Manpage(parser, format="single-commands-section")
    page.source, page.manual = f"gpueff {__version__}", _MANUAL
    page.description = "GPU efficiency of Slurm jobs"
    for heading, text in {"synopsis": _SYNOPSIS, **_MORE}.items():
        page.add_section(heading, "=", text)
    return str(page).replace(".SH NAME", f"{_RAGGED}\n.SH NAME", 1)


def _escaped(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace('"', r"\(dq")
    return r"\&" + re.sub(r"`([^`]+)`", r"\\fB\1\\fR", text)


def _roff(lines: list[str]) -> Iterator[str]:
    """In the file an explanation stands above its key or example, and ends at an empty line."""
    prose: list[str] = []
    in_table = False  # Keys under a header that is commented out belong to that example.
    for line in [*lines, ""]:
        key, example = _KEY.fullmatch(line), _EXAMPLE.fullmatch(line)
        if line.startswith("#") and not example:
            prose.append(_escaped(line[2:]))
            continue
        in_table = line.startswith("#[") or (in_table and bool(example))
        if key and not in_table:
            yield from (".TP", rf"\fB{key[1]}\fR {_escaped(key[2])}", *prose)
        elif prose:
            yield from (".PP", *prose)
        if example and (in_table or not key):
            yield from (".RS", ".EX", _escaped(example[1]), ".EE", ".RE")
        elif line.startswith("["):
            yield f".SS {line}"
        prose = []


def settings_page() -> str:
    text = (CHECKOUT / "etc/gpueff.toml").read_text("utf-8")
    lines = [
        f'.TH GPUEFF.TOML 5 "{get_reproducible_date()}" "gpueff {__version__}" "{_MANUAL}"',
        _RAGGED,
        ".SH NAME\ngpueff.toml \\- settings of gpueff",
        f".SH FILES\n{_FINDING}",
        ".SH DESCRIPTION",
        *_roff(text.splitlines()),
        f".SH SEE ALSO\n.BR gpueff (1).\n{_DOCS}",
    ]
    return "\n".join(lines).replace(".EE\n.RE\n.RS\n.EX\n", "") + "\n"
