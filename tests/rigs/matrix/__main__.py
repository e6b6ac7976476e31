"""Runs the lab's tests on other Slurm releases, pyslurm's tests, and the guest's checks."""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.rigs.lab.install import CHECKOUT
from tests.rigs.matrix import guest, pyslurm
from tests.rigs.matrix.tree import CACHE, OLDEST_SUITE, PYTHON, Tree

TOOLS = ("debootstrap", "debian-archive-keyring", "e2fsprogs", "qemu-system-x86")
LOGS = CACHE / "logs"
LAB_WORKERS = 8
# The sites that the guest boots for, in each of its places.
GUEST_SITES = {
    "cgroup-v2": ("hooks", "no-admin"),
    "cgroup-v1": ("hooks", "no-admin"),
    "nfs": ("nfs-3", "nfs-4.2"),
}
# The longest come first. Later kernels in Debian have no memory controller for cgroup v1.
DEFAULT_PARTS = (
    "nfs:trixie",
    "cgroup-v2:trixie",
    f"cgroup-v1:{OLDEST_SUITE}",
    f"pyslurm:{pyslurm.RELEASE}",
    "lab:trixie",
)


class Part(NamedTuple):
    place: str
    release: str  # Debian's suite; for pyslurm, Slurm's release.
    site: str = ""


def parts_named(text):
    place, _, release = text.partition(":")
    pattern = r"\d\d\.\d\d" if place == "pyslurm" else "[a-z]+"
    if place not in ("lab", "pyslurm", *GUEST_SITES) or not re.fullmatch(pattern, release):
        raise argparse.ArgumentTypeError(f"expected a part such as {', '.join(DEFAULT_PARTS)}")
    return [Part(place, release, site) for site in GUEST_SITES.get(place, [""])]


def prepare(part):
    """Builds what parts share, which two of them must not do at once."""
    if part.place != "pyslurm":
        tree = Tree(part.release)
        tree.prepare()
        if part.site:
            guest.image(tree)
    elif prefix := pyslurm.find_slurm(part.release):
        pyslurm.prepare(part.release, prefix)


def run_tests(part, accelerator, options, log):
    """Returns the exit status of pytest."""
    if part.place == "pyslurm":
        return pyslurm.run_tests(part.release, options, log)
    tree = Tree(part.release)
    tree.run("dpkg-query", "--show", "slurmctld", log=log)
    if part.place == "lab":
        pytest = [PYTHON, "-m", "pytest", "-p", "no:cacheprovider", "-m", "lab"]
        return tree.run(*pytest, f"--numprocesses={LAB_WORKERS}", *options, check=False, log=log)
    cgroup_version = 1 if part.place == "cgroup-v1" else 2
    return guest.run_checks(tree, part.site, cgroup_version, accelerator, options, log)


def passes(part, args):
    """Whether the part's tests pass. It prints a line on them."""
    name, began = "_".join(filter(None, part)), time.monotonic()
    path = LOGS / f"{name}.log"
    with path.open("w", buffering=1) as log:
        status = run_tests(part, args.accel, ["-k", args.k] if args.k else [], log)
    minutes = (time.monotonic() - began) / 60
    last_line = path.read_text(errors="replace").strip().rpartition("\n")[2].strip("= ")
    verdict = "FAILED" if status else "passed"
    print(f"{name}: {verdict} in {minutes:.1f} min ({last_line})", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.rigs.matrix", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        type=parts_named,
        metavar="PLACE:RELEASE",
        help=f"default: {' '.join(DEFAULT_PARTS)}",
    )
    parser.add_argument("--accel", default="tcg", help="QEMU's accelerator; kvm is faster")
    parser.add_argument("--site", choices=guest.CHECKS, help="the guest's checks of one site only")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="parts to run at once")
    parser.add_argument("-k", metavar="EXPRESSION", help="chooses tests, as pytest's -k does")
    args = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("The matrix needs root.")
    named = (part for parts in args.parts or map(parts_named, DEFAULT_PARTS) for part in parts)
    parts = [part for part in dict.fromkeys(named) if args.site in (None, part.site)]
    if not parts:
        parser.error(f"none of these parts has the site {args.site}")
    subprocess.run([CHECKOUT / "packaging" / "apt-install", *TOOLS], check=True)
    for part in parts:
        prepare(part)
    LOGS.mkdir(parents=True, exist_ok=True)
    print(f"Each part's output goes to {LOGS}.", flush=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda p: passes(p, args), (p for p in parts if p.place != "lab")))
    # The lab's workers fill the machine by themselves.
    results += [passes(part, args) for part in parts if part.place == "lab"]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
