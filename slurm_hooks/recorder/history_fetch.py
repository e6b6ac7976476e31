"""Brings the history of a starting job's workload to the node, for the job's summary."""

import contextlib
import os
import signal
import time

from gpueff.base import proc
from gpueff.base.accounts import become, find_account
from gpueff.base.child import fork
from gpueff.base.errors import GpueffError
from gpueff.base.log import log_lightly
from gpueff.model.record import NodeRecord
from gpueff.settings.load import Settings
from gpueff.spool.local import NodeDirectory

_LIMIT_S = 30  # A hung mount ends the process, by SIGALRM's default action.
_SQUEUE_LIMIT_S = 15  # With the waits, less: the alarm would leave squeue behind.
_TASK_WAITS_S = (0.1, 0.2, 0.3, 0.4, 1, 1, 2, 5)


def start_fetch(settings: Settings, node: NodeDirectory, record: NodeRecord, sluid: str) -> None:
    """Leaves it to a process that nobody waits for: Slurm and the shared directory can hang."""
    with contextlib.suppress(OSError):  # The recording matters more.
        fork(lambda: _fetch_in_time(settings, node, record, sluid), keep={2})


def _fetch_in_time(settings: Settings, node: NodeDirectory, record: NodeRecord, sluid: str) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.alarm(_LIMIT_S)
    os.chdir("/")
    if not _may_get_advice(node, record.job_id_raw, sluid):
        return
    try:
        if account := find_account(settings.service.account):
            os.chown(node.histories, account.pw_uid, account.pw_gid, follow_symlinks=False)
        become(account)
        _fetch(settings, node, record)
    except (GpueffError, OSError) as error:
        log_lightly("info", "history not fetched", job=record.job_id_raw, reason=str(error))


def _may_get_advice(node: NodeDirectory, job_id_raw: int, sluid: str) -> bool:
    """False for an array's task, or once the job is over: neither is worth a call to slurmctld.

    The Prolog is not told of arrays, so this waits for the job's first task.
    """
    for wait_s in _TASK_WAITS_S:
        time.sleep(wait_s)
        if not os.path.isdir(node.job(job_id_raw)):
            return False
        if names := proc.task_variables({str(job_id_raw), sluid}):
            return "SLURM_ARRAY_TASK_ID" not in names
    return True


def _fetch(settings: Settings, node: NodeDirectory, record: NodeRecord) -> None:
    """Copies the history, if there is one. No hook is told the job's script, but squeue has it."""
    from gpueff.spool.workloads import last_ends, read_history

    if not last_ends(settings, record.uid):
        return
    from gpueff.slurm.command import impatient
    from gpueff.slurm.step import running_workload
    from gpueff.slurm_hooks.lifecycle.histories import keep_copy

    slurm = impatient(settings.slurm, _SQUEUE_LIMIT_S)
    workload = running_workload(slurm, record.cluster, record.job_id_raw)
    if workload and (history := read_history(settings, record.cluster, record.uid, workload.key)):
        keep_copy(settings, node, record.job_id_raw, history)
