"""Reads jobs from Slurm's accounting, and writes their comments."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from gpueff.model.job import Job
from gpueff.model.step import Step
from gpueff.settings.recording import Slurm
from gpueff.slurm import pyslurm_backend
from gpueff.slurm.command import Command, run
from gpueff.slurm.peaks import drop_faulty_peaks
from gpueff.slurm.release import KEEPS_COMMENT_CASE, installed_release
from gpueff.slurm.sacct import (
    BRIEF_FIELDS,
    FIELDS,
    Fields,
    Row,
    new_delimiter,
    parse_rows,
    parse_steps,
    split_lines,
)
from gpueff.slurm.shown_config import is_sacctmgrs_own, show_config

OPERATOR_LEVELS = ("Operator", "Administrator")
_IDS_PER_CALL = 2000
# One sacctmgr writes under four comments a second, and is idle for nearly all of that time.
_MAX_SESSIONS, _COMMENTS_WORTH_A_SESSION = 8, 10
_ENDED_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,TO"


def rows_for_ids(slurm: Slurm, ids: Sequence[str], cluster: str | None = None) -> list[Row]:
    """The rows of these jobs, with their siblings, earlier runs and old jobs of the same id."""
    rows = []
    for batch in _batches(ids):
        found, left = pyslurm_backend.read_rows(slurm, batch, cluster)
        rows += found + (_Sacct(slurm, cluster, "-a", "-j", ",".join(left)).rows() if left else [])
    return _distinct(rows)


def add_peaks(slurm: Slurm, jobs: Iterable[Job], cluster: str | None) -> None:
    """Fills in the peaks that `sacct -X` and pyslurm leave out: in one call, so of the latest."""
    ended = [job for job in jobs if job.start and job.end and job.gpu_count and not job.peaks]
    latest = sorted(ended, key=lambda job: job.end or 0)[-_IDS_PER_CALL:]
    if not latest:
        return
    ids = ",".join(dict.fromkeys(job.job_id for job in latest))
    rows = _Sacct(slurm, cluster, "-a", "-j", ids).rows()
    peaks = {(row.job.cluster, row.job.job_id_raw, row.job.start): row.job.peaks for row in rows}
    for job in latest:
        job.peaks = peaks.get((job.cluster, job.job_id_raw, job.start))


def steps_named(slurm: Slurm, job_id_raw: int, name: str, cluster: str | None) -> list[Step]:
    """That step of each job that has had the id."""
    return _Sacct(slurm, cluster, "-a", "-j", f"{job_id_raw}.{name}").steps(name)


def start_brief_rows(
    slurm: Slurm, ids: Sequence[str], cluster: str | None
) -> Callable[[], list[Row]]:
    """Starts sacct; the result waits for it. Brief rows only tell runs apart, and come quickest."""

    def start(batch: Sequence[str]) -> _Sacct:
        return _Sacct(slurm, cluster, "-X", "-a", "-j", ",".join(batch), fields=BRIEF_FIELDS)

    calls = map(start, _batches(ids))  # Each later one starts when the one before it has ended.
    started = list(itertools.islice(calls, 1))
    return lambda: _distinct(row for call in itertools.chain(started, calls) for row in call.rows())


def start_both_rows(
    slurm: Slurm, job_id: str, cluster: str | None
) -> tuple[Callable[[], list[Row]], Callable[[], list[Row]]]:
    """Starts sacct for a job's brief rows and for its full ones; each result waits for its own.

    QOS and TRES each cost a slow exchange with slurmdbd, so each call makes one of the two.
    Asking so for every job would double slurmdbd's load, and a stored run needs only brief rows.
    """
    others = tuple(name for name in FIELDS if name != "QOS")
    with_qos = _Sacct(slurm, cluster, "-X", "-a", "-j", job_id, fields=(*BRIEF_FIELDS, "QOS"))
    with_tres = _Sacct(slurm, cluster, "-a", "-j", job_id, fields=others)
    brief_rows = functools.cache(lambda: _distinct(with_qos.rows()))

    def full_rows() -> list[Row]:
        rows = _distinct(with_tres.rows())
        qos = {(row.job.job_id_raw, row.job.submit): row.job.qos for row in brief_rows()}
        for row in rows:
            row.job.qos = qos.get((row.job.job_id_raw, row.job.submit))
        return rows

    return brief_rows, full_rows


def _batches(ids: Sequence[str]) -> list[Sequence[str]]:
    return [ids[first : first + _IDS_PER_CALL] for first in range(0, len(ids), _IDS_PER_CALL)]


def _distinct(rows: Iterable[Row]) -> list[Row]:
    by_run = {(row.job.cluster, row.job.job_id, row.job.submit, row.job.start): row for row in rows}
    return list(by_run.values())


def rows_in_period(
    slurm: Slurm,
    start: float,
    end: float,
    cluster: str | None = None,
    users: Sequence[str] = (),
    accounts: Sequence[str] = (),
    ended: bool = False,
) -> list[Row]:
    """The period's jobs or, with `ended`, those that ended in it; without CPU and RAM figures."""
    options = _period_options(start, end, users, accounts)
    options += [f"--state={_ENDED_STATES}"] if ended else []
    return _Sacct(slurm, cluster, *options).rows()


def lines_in_period(
    slurm: Slurm,
    start: float,
    end: float,
    cluster: str | None,
    users: Sequence[str],
    accounts: Sequence[str] = (),
) -> Iterator[Fields]:
    """The lines behind `rows_in_period`, as they come."""
    return _Sacct(slurm, cluster, *_period_options(start, end, users, accounts)).lines()


def _period_options(
    start: float, end: float, users: Sequence[str], accounts: Sequence[str]
) -> list[str]:
    # Always for sacct: pyslurm can neither leave out the steps nor choose by state.
    options = ["-X", "-S", _sacct_time(start), "-E", _sacct_time(end)]
    options.append(f"--user={','.join(users)}" if users else "-a")
    return options + ([f"--accounts={','.join(accounts)}"] if accounts else [])


def ended_lines(
    slurm: Slurm, start: int, end: int, cluster: str | None, fields: tuple[str, ...]
) -> Iterator[Fields]:
    """Some fields of each job that ended in the period, as they come. Both ends are included."""
    period = ("-S", _sacct_time(start), "-E", _sacct_time(end), f"--state={_ENDED_STATES}")
    return _Sacct(slurm, cluster, "-X", "-a", *period, fields=fields).lines()


class _Sacct:
    def __init__(
        self, slurm: Slurm, cluster: str | None, *options: str, fields: tuple[str, ...] = FIELDS
    ) -> None:
        self._slurm, self._cluster, self._options = slurm, cluster, options
        self._fields, self._delimiter = fields, new_delimiter()
        layout = ["-n", "-p", "-D", "--noconvert", f"--delimiter={self._delimiter}"]
        where = [f"--clusters={cluster}"] if cluster else []
        self._command = Command(slurm, "sacct", *layout, "-o", ",".join(fields), *where, *options)

    def rows(self) -> list[Row]:
        rows = parse_rows(self._command.pieces(), self._delimiter, self._fields)
        options = self._options
        by_id_here = "-j" in options and not self._cluster and "--federation" not in options
        if by_id_here and any(row.job.state == "REVOKED" for row in rows):  # It ran on a sibling.
            return _Sacct(self._slurm, None, "--federation", *options, fields=self._fields).rows()
        drop_faulty_peaks(self._slurm, (row.job for row in rows))
        return rows

    def lines(self) -> Iterator[Fields]:
        return split_lines(self._command.pieces(), self._delimiter, self._fields)

    def steps(self, name: str) -> list[Step]:
        return parse_steps(self._command.pieces(), self._delimiter, name)


def _sacct_time(epoch: float) -> str:
    """A time for sacct, in seconds: a local one can be ambiguous. It refuses a small number."""
    return f"uts{max(1_000_000, int(epoch))}"


def write_comments(slurm: Slurm, cluster: str, comments: Mapping[str, str]) -> None:
    """Sets each AdminComment, by job id as users write it: a raw id would mean a whole array."""
    written = pyslurm_backend.write_comments(slurm, cluster, comments)
    commands = [
        f'modify job where cluster={cluster} jobid={job_id} set AdminComment="{comment}"\n'
        for job_id, comment in comments.items()
        if job_id not in written
    ]
    if commands:
        _run_side_by_side(slurm, commands)


def _run_side_by_side(slurm: Slurm, commands: list[str]) -> None:
    # It loads logging, which would hold up a lookup's sacct.
    from concurrent.futures import ThreadPoolExecutor

    def session(first: int) -> None:
        run(slurm, "sacctmgr", "-i", stdin="".join(commands[first::count]) + "exit\n", check=False)

    count = min(_MAX_SESSIONS, 1 + len(commands) // _COMMENTS_WORTH_A_SESSION)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(session, range(count)))


def keeps_comment_case(slurm: Slurm) -> bool:
    return KEEPS_COMMENT_CASE.applies_to(installed_release(slurm))


def admin_level(slurm: Slurm, user: str) -> str | None:
    """The user's level, such as "Operator" or "None"; None if accounting does not know them."""
    return run(slurm, "sacctmgr", "-nP", "show", "user", user, "format=admin").strip() or None


def private_jobs_setting(slurm: Slurm) -> bool | None:
    """Whether slurm.conf or slurmdbd.conf has PrivateData=jobs. None if Slurm does not say."""
    is_told = True
    for program in ("scontrol", "sacctmgr"):
        settings = show_config(slurm, program).settings
        if "jobs" in settings.get("privatedata", "").lower():
            return True
        is_told = is_told and "privatedata" in settings and not is_sacctmgrs_own(settings)
    return False if is_told else None


def coordinators(slurm: Slurm) -> dict[str, list[str]]:
    """The coordinators' user names, by account."""
    text = run(slurm, "sacctmgr", "-nP", "show", "account", "withcoord", "format=account,coord")
    pairs = (line.partition("|") for line in text.splitlines())
    return {account: users.split(",") for account, _, users in pairs if users}


def operators(slurm: Slurm) -> list[str]:
    """The names of Slurm's operators and administrators."""
    text = run(slurm, "sacctmgr", "-nP", "show", "user", "format=user,admin")
    pairs = (line.partition("|") for line in text.splitlines())
    return [user for user, _, level in pairs if level in OPERATOR_LEVELS]
