"""gpueff forget: removes a person from all that gpueff stores, and keeps the site's totals."""

import argparse
import sys

from gpueff.admin.forget import Person, find_person, forget
from gpueff.base.errors import GpueffError, UsageError
from gpueff.base.text import printable
from gpueff.base.units import counted
from gpueff.cli.config import admin_settings
from gpueff.model.tombstone import FORGOTTEN

_REMAINS = """\
What remains, out of gpueff's reach:
- Slurm's accounting has their name and jobs, with gpueff's figures in AdminComment.
- Backups made before now. If you restore one, the next `gpueff collect` forgets them again.
- Mail that was sent, reports that were saved, and the system's logs, with gpueff's lines.
- Their home: jobs' output, ~/.local/state/gpueff and ~/.gpueff-snooze.
- Copies of inventory.json in each host's local_dir, if Slurm has rules for this person.
- Records that still wait on a node. They lose the name when they are stored."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("user", metavar="USER", help="a login name or a uid, also a deleted one")
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def run(args: argparse.Namespace) -> int:
    user = args.user.strip()
    if not user or not user.isprintable() or len(user) > 256 or user == FORGOTTEN:
        raise UsageError("name one user, by login name or uid")
    settings = admin_settings(args.config)
    person = find_person(settings, user)
    _say(_plan(person))
    if not args.yes and not _is_confirmed():
        raise GpueffError("nothing was removed; answer yes, or add --yes")
    is_whole = forget(settings, person)
    _say([f"{person.name} is forgotten. Jobs that they submit from now on are recorded as usual."])
    _say(["", *_REMAINS.splitlines(), *_also_remains(person)])
    if not is_whole:
        raise GpueffError(
            "another program has the database open, so the file still has its old pages; "
            "close that program, then run `gpueff collect`"
        )
    return 0


def _plan(person: Person) -> list[str]:
    lines = [
        f"This removes {person.name} from gpueff:",
        f"- their name, uid and job names from {counted(person.runs, 'run')}",
        f"- the history of {counted(person.workloads, 'workload')}",
        f"- {counted(person.mails, 'mail')}, and their name in other people's mail",
        "- any pause of their mail, and the reasons for voiding their jobs",
    ]
    if person.damaged_copies:
        lines.append(f"- {counted(person.damaged_copies, 'damaged database')}, set aside earlier")
    return [*lines, f"The site's totals stay. The runs then count under the user {FORGOTTEN}."]


def _is_confirmed() -> bool:
    print("This cannot be undone. Go on? [y/N] ", end="", flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (sys.stdin and sys.stdin.isatty()):
        print()
    return answer.strip().lower() in ("y", "yes")


def _also_remains(person: Person) -> list[str]:
    lines = []
    if person.unfinished_jobs:
        jobs = counted(person.unfinished_jobs, "job")
        lines.append(f"- {jobs} still running or not yet stored. Each loses the name once stored.")
    if person.has_account_of_name:
        lines.append(f"- The Slurm account {person.name}. Its name stays in the totals.")
    if person.other_names:
        others = " and ".join(person.other_names)
        lines.append(f"- {others}, who had the same uid. If that is this person, forget them too.")
    return lines


def _say(lines: list[str]) -> None:
    print("\n".join(map(printable, lines)))
