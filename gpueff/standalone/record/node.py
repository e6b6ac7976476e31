"""A task of our own step: records one of the job's other nodes. Its argument is the part."""

import contextlib
import os
import select
import signal

from gpueff.base.proc import job_of
from gpueff.model.codec import decode
from gpueff.model.job import Job
from gpueff.slurm.command import impatient
from gpueff.slurm.control import Phase, job_phase
from gpueff.standalone.record.others import JOB_VARIABLE, STARTED
from gpueff.standalone.record.place import Place, claim_node, site_records, usable_settings
from gpueff.standalone.record.recorder import OwnRecorder

_LOOK_S = 0.2
_ASK_SLURM_S = 2.0


def main(arguments: list[str]) -> None:
    config, part = arguments
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    job = decode(Job, os.environ[JOB_VARIABLE].encode())
    place = Place(dict(os.environ), job.job_id_raw, job)
    settings = usable_settings(config or None)
    claim = None if part or site_records(settings, place) else claim_node(place)
    if not (part or claim):
        _tell("")
        return
    recorder = OwnRecorder(settings, place, job_of(os.getpid()), part)
    recorder.start(_tell)
    while not recorder.has_finished:
        if part and select.select([0], [], [], 0)[0]:  # The command's end closes our input.
            break
        # A job also gets this signal as a warning, from --signal or before it is preempted.
        if signal.sigtimedwait([signal.SIGTERM], _LOOK_S):
            slurm = impatient(settings.slurm, _ASK_SLURM_S)
            if job_phase(slurm, str(job.job_id_raw)) is not Phase.RUNNING:
                break
    recorder.stop()
    os._exit(0)  # The other thread may hang.


def _tell(trouble: str) -> None:
    with contextlib.suppress(OSError):
        os.write(1, f"{STARTED}{trouble}\n".encode(errors="replace"))
