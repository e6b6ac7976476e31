"""Runs the lab's tests on other Slurm releases, and the guest's checks under systemd."""

import argparse
import os
import subprocess
import sys

from tests.rigs.lab.install import CHECKOUT
from tests.rigs.matrix import guest
from tests.rigs.matrix.tree import OLDEST_SUITE, PYTHON, Tree

TOOLS = ("debootstrap", "debian-archive-keyring", "e2fsprogs", "qemu-system-x86")
PLACES = ("lab", "cgroup-v2", "cgroup-v1")
# Later kernels in Debian have no memory controller for cgroup v1.
DEFAULT_PARTS = ("lab:trixie", "cgroup-v2:trixie", f"cgroup-v1:{OLDEST_SUITE}")


def part(text):
    place, _, suite = text.partition(":")
    if place not in PLACES or not suite.isalpha():
        raise argparse.ArgumentTypeError(f"expected {'|'.join(PLACES)}:SUITE, such as lab:forky")
    return place, suite


def run(place, suite, args):
    options = ["-k", args.k] if args.k else []
    tree = Tree(suite)
    tree.prepare()
    tree.run("slurmctld", "-V")
    if place == "lab":
        pytest = [PYTHON, "-m", "pytest", "-p", "no:cacheprovider", "-m", "lab"]
        return tree.run(*pytest, *options, check=False)
    sites = [args.site] if args.site else guest.CHECKS
    return max(guest.run_checks(tree, site, int(place[-1]), args.accel, options) for site in sites)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.rigs.matrix", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", type=part, metavar="PLACE:SUITE", help=f"default: {DEFAULT_PARTS}"
    )
    parser.add_argument("--accel", default="tcg", help="QEMU's accelerator; kvm is faster")
    parser.add_argument("--site", choices=guest.CHECKS, help="the guest's checks of one site only")
    parser.add_argument("-k", metavar="EXPRESSION", help="chooses tests, as pytest's -k does")
    args = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("The matrix needs root.")
    subprocess.run([CHECKOUT / "packaging" / "apt-install", *TOOLS], check=True)
    statuses = {each: run(*each, args) for each in args.parts or map(part, DEFAULT_PARTS)}
    for (place, suite), status in statuses.items():
        print(f"{place} on {suite}: {'FAILED' if status else 'passed'}")
    return int(any(statuses.values()))


if __name__ == "__main__":
    sys.exit(main())
