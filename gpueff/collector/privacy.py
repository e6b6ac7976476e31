"""Whether Slurm keeps jobs private, and so whether figures may go where every user reads them."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from gpueff.model.codec import encode, read_record
from gpueff.settings.load import Settings
from gpueff.settings.recording import Slurm
from gpueff.slurm.accounting import private_jobs_setting
from gpueff.slurm.command import SlurmError, environment, program_path, run
from gpueff.slurm.conf_files import read_conf, setting, slurm_conf_path
from gpueff.spool.names import PRIVACY
from gpueff.spool.service_account import as_account, collector_account
from gpueff.spool.shared import SharedDirectory

_NOBODY = 65534
_SPANS = ("10minutes", "1days", "30days")  # Further back only on a quiet cluster.


@dataclass
class _Probe:
    """What root last found out. It counts only where slurmdbd does not show its PrivateData."""

    time: float
    private: bool


def jobs_are_private(settings: Settings) -> bool | None:
    """Whether sacct hides others' jobs; None if unknown. Raises SlurmError without an answer."""
    shown = private_jobs_setting(settings.slurm)
    return published_privacy(settings) if shown is None else shown


def published_privacy(settings: Settings) -> bool | None:
    """Whether jobs were private when root last found out; None if it never has."""
    probe = _last_probe(settings)
    return probe.private if probe else None


def should_be_open(settings: Settings) -> bool:
    """Whether users may read each other's runs. Raises SlurmError where it cannot be told."""
    access = settings.service.access
    return access == "open" or (access == "auto" and jobs_are_private(settings) is False)


def comments_allowed(
    settings: Settings, are_private: Callable[[Settings], bool | None] = jobs_are_private
) -> bool | None:
    """Whether comments may be written, which any user can list; None while that is unknown."""
    access = settings.service.access
    if settings.comment.format != "auto":
        return settings.comment.format != "off"
    if access == "closed":
        return False
    private = are_private(settings)
    if private is None:
        return True if access == "open" else None
    return not private


def refresh_privacy(settings: Settings, at_once: bool = False) -> None:
    """Publishes what root can find out, since the collector is an Operator and sees every job."""
    if os.geteuid() != 0:
        return
    now, last = time.time(), _last_probe(settings)
    if last and not at_once and 0 <= now - last.time < settings.collector.site_interval_s:
        return
    with contextlib.suppress(SlurmError, OSError):
        private = private_jobs_setting(settings.slurm)
        if private is None:
            private = find_out_privacy(settings.slurm)
        if private is not None:
            with as_account(collector_account(settings)):
                SharedDirectory(settings).publish(PRIVACY, encode(_Probe(now, private)))


def _last_probe(settings: Settings) -> _Probe | None:
    return read_record(_Probe, SharedDirectory(settings).path(PRIVACY))


def find_out_privacy(slurm: Slurm) -> bool | None:
    """Whether jobs are private, or None if neither a trial with sacct nor slurmdbd.conf tells."""
    job_id = _recent_job(slurm)
    is_hidden = _is_hidden_from_nobody(slurm, job_id) if job_id else None
    return _private_in_slurmdbd_conf(slurm) if is_hidden is None else is_hidden


def _recent_job(slurm: Slurm) -> str | None:
    for span in _SPANS:
        listed = run(slurm, "sacct", "-anPX", "-S", f"now-{span}", "-o", "JobIDRaw,UID")
        for job_id, _, uid in (line.partition("|") for line in listed.splitlines()):
            if job_id.isdecimal() and uid != str(_NOBODY):
                return job_id
    return None


def _is_hidden_from_nobody(slurm: Slurm, job_id: str) -> bool | None:
    try:
        done = subprocess.run(
            [program_path(slurm, "sacct"), "-anPX", "-j", job_id, "-o", "JobIDRaw"],
            capture_output=True,
            check=True,
            cwd="/",
            env=environment(slurm),
            timeout=slurm.timeout_s,
            user=_NOBODY,
            group=_NOBODY,
            extra_groups=[],
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return job_id.encode() not in done.stdout.split()


def _private_in_slurmdbd_conf(slurm: Slurm) -> bool | None:
    """Whether PrivateData hides jobs; None off slurmdbd's host, where the file may be stale."""
    try:
        lines = read_conf(os.path.join(os.path.dirname(slurm_conf_path(slurm)), "slurmdbd.conf"))
    except OSError:
        return None
    here = os.uname().nodename.partition(".")[0]
    named = setting(lines, "dbdhost") or ""
    used = setting(read_conf(slurm_conf_path(slurm)), "accountingstoragehost") or "localhost"
    if {named.partition(".")[0], used.partition(".")[0]} - {here, "localhost"}:
        return None
    private = (setting(lines, "privatedata") or "").lower()
    return "job" in private or "all" in private
