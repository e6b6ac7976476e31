"""Measures gpueff beside its peers, and prints a Markdown table. Exits 1 if a target is missed."""

import argparse
import importlib
import os
import re
import sys
import time

from tests.rigs.bench.bench import Bench
from tests.rigs.bench.figures import report
from tests.rigs.lab.cluster import why_no_lab
from tests.rigs.lab.install import CHECKOUT

NAMES = (
    "recorder",
    "month",
    "hooks",
    "note",
    "accuracy",
    "collector",
    "site",
    "past",
    "years",
    "lookup",
    "busy",
    "web",
    "log",
)
NEED_THE_LAB = {"recorder", "hooks", "note", "collector", "lookup"}
PAGE = CHECKOUT / "docs" / "performance.md"
_RESULTS = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.S)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.rigs.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"among {', '.join(NAMES)}")
    parser.add_argument("--update-docs", action="store_true", help=f"put the table in {PAGE.name}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)}; there are {', '.join(NAMES)}")
    if arguments.update_docs and arguments.names:
        parser.error("--update-docs replaces the whole table, so it takes no names")
    arguments.names = [name for name in NAMES if name in (arguments.names or NAMES)]
    if NEED_THE_LAB.intersection(arguments.names) and (reason := why_no_lab()):
        others = " ".join(name for name in NAMES if name not in NEED_THE_LAB)
        parser.exit(1, f"The Slurm lab cannot run here: {reason}. These do without it: {others}\n")
    return arguments


def main():
    arguments = parse_arguments()
    figures, loads = [], [os.getloadavg()[0]]
    with Bench() as bench:
        for name in arguments.names:
            began_s = time.monotonic()
            print(f"Measuring: {name}", file=sys.stderr)
            for figure in importlib.import_module(f"tests.rigs.bench.{name}").measure(bench):
                print(f"  {'; '.join(filter(None, figure.cells()))}", file=sys.stderr)
                figures.append(figure)
            print(f"  took {time.monotonic() - began_s:.0f} s", file=sys.stderr)
            loads.append(os.getloadavg()[0])
    text = report(figures, loads)
    print(f"\n{text}", end="")
    if arguments.update_docs:
        PAGE.write_text(_RESULTS.sub(lambda _: text, PAGE.read_text()))
    return int(any(figure.holds is False for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
