"""Reads jobs from Slurm's accounting, and writes their comments."""

import os
import time
from collections.abc import Mapping, Sequence

from slurm_hooks.config.recording import Slurm
from slurm_hooks.slurm import pyslurm_backend
from slurm_hooks.slurm.command import run
from slurm_hooks.slurm.release import slurm_release
from slurm_hooks.slurm.sacct import BRIEF_FIELDS, FIELDS, Row, parse_rows

_IDS_PER_CALL = 2000
# One sacctmgr writes under four comments a second, and is idle for nearly all of that time.
_MAX_SESSIONS, _COMMENTS_WORTH_A_SESSION = 8, 10
_ENDED_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,TO"


def rows_for_ids(
    slurm: Slurm, ids: Sequence[str], cluster: str | None = None, brief: bool = False
) -> list[Row]:
    """Also their siblings, their earlier runs and, from sacct, old jobs that had the same id.

    `brief` rows only tell runs apart, for which sacct is much the quickest.
    """
    rows: dict[tuple[str, str, int | None, int | None], Row] = {}
    for first in range(0, len(ids), _IDS_PER_CALL):
        some = ids[first : first + _IDS_PER_CALL]
        for row in _brief_rows(slurm, some, cluster) if brief else _rows(slurm, some, cluster):
            rows[row.job.cluster, row.job.job_id, row.job.submit, row.job.start] = row
    return list(rows.values())


def _brief_rows(slurm: Slurm, ids: Sequence[str], cluster: str | None) -> list[Row]:
    return _sacct(slurm, cluster, "-X", "-a", "-j", ",".join(ids), names=BRIEF_FIELDS)


def _rows(slurm: Slurm, ids: Sequence[str], cluster: str | None) -> list[Row]:
    found, left = pyslurm_backend.read_rows(slurm, ids, cluster)
    return found + (_sacct(slurm, cluster, "-a", "-j", ",".join(left)) if left else [])


def rows_in_period(
    slurm: Slurm,
    start: float,
    end: float,
    cluster: str | None = None,
    users: Sequence[str] = (),
    accounts: Sequence[str] = (),
    ended: bool = False,
) -> list[Row]:
    """Without steps, and so without CPU and RAM figures. With `ended`, jobs that ended in it."""
    # Always by sacct: pyslurm can neither leave out the steps nor choose by state.
    options = ["-X", "-S", _local_time(start), "-E", _local_time(end)]
    options.append(f"--user={','.join(users)}" if users else "-a")
    options += [f"--accounts={','.join(accounts)}"] if accounts else []
    options += [f"--state={_ENDED_STATES}"] if ended else []
    return _sacct(slurm, cluster, *options)


def _sacct(
    slurm: Slurm, cluster: str | None, *options: str, names: tuple[str, ...] = FIELDS
) -> list[Row]:
    # sacct escapes nothing, so the delimiter is one that no job name can foresee.
    delimiter = f"<{os.urandom(6).hex()}>"
    layout = ["-n", "-p", "-D", "--noconvert", f"--delimiter={delimiter}", "-o", ",".join(names)]
    where = [f"--clusters={cluster}"] if cluster else []
    return parse_rows(run(slurm, "sacct", *layout, *where, *options), delimiter, names)


def _local_time(epoch: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(epoch))


def write_comments(slurm: Slurm, cluster: str, comments: Mapping[str, str]) -> None:
    """By job id as users write it: a plain id would rewrite a whole array."""
    written = pyslurm_backend.write_comments(slurm, cluster, comments)
    commands = [
        f'modify job where cluster={cluster} jobid={job_id} set AdminComment="{comment}"\n'
        for job_id, comment in comments.items()
        if job_id not in written
    ]
    if commands:
        _run_side_by_side(slurm, commands)


def _run_side_by_side(slurm: Slurm, commands: list[str]) -> None:
    from concurrent.futures import ThreadPoolExecutor

    def session(first: int) -> None:
        run(slurm, "sacctmgr", "-i", stdin="".join(commands[first::count]) + "exit\n", check=False)

    count = min(_MAX_SESSIONS, 1 + len(commands) // _COMMENTS_WORTH_A_SESSION)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(session, range(count)))


def keeps_comment_case(slurm: Slurm) -> bool:
    """Before 23.02, sacctmgr writes a comment in lower case."""
    return slurm_release(slurm) >= "23.02"


def admin_level(slurm: Slurm, user: str) -> str | None:
    """Such as "Operator", or "None"; None for a user whom accounting does not know."""
    return run(slurm, "sacctmgr", "-nP", "show", "user", user, "format=admin").strip() or None


def hides_jobs(slurm: Slurm) -> bool:
    """Whether slurm.conf or slurmdbd.conf has PrivateData=jobs, or does not say."""
    for program in ("scontrol", "sacctmgr"):
        lines = run(slurm, program, "show", "config").lower().splitlines()
        private = [line for line in lines if line.startswith("privatedata")]
        # 26.05's sacctmgr shows its own values as slurmdbd's, and gives that away by this one.
        is_echo = any(line.startswith("storagetype") and "slurmdbd" in line for line in lines)
        if is_echo or not private or any("jobs" in line for line in private):
            return True
    return False
