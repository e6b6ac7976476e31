"""`gpueff record`: leaves a process behind that records the job, and returns."""

import contextlib
import os
import select
import signal
import threading
import time
from dataclasses import replace

from gpueff.base import proc
from gpueff.base.child import fork
from gpueff.base.errors import cause_of
from gpueff.settings.load import Settings
from gpueff.slurm.job_environment import number
from gpueff.standalone.record.others import start_steps, unreached
from gpueff.standalone.record.place import Place, claim_node, site_records, usable_settings
from gpueff.standalone.record.recorder import OwnRecorder

_PATIENCE_S = 1.5  # The longest that the script waits for the recorders to start.
_LOOK_S = 0.2
_NO_GPU = "this job has no GPU, so there is nothing to record"


def start_recording(place: Place, config: str | None) -> str:
    """What is wrong, as far as it shows at once; else nothing.

    All that can hang is done in the background, and so is loading the settings.
    """
    if place.in_srun_step and number(place.environ, "SLURM_PROCID"):
        return ""  # The first task does it for all.
    read_end, write_end = os.pipe()
    background = _Background(place, write_end)

    def detach() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        os.setsid()
        background.live(config)

    with open(read_end, "rb", buffering=0) as news:
        fork(detach, keep={write_end})
        os.close(write_end)
        text, end_s = b"", time.monotonic() + _PATIENCE_S
        while select.select([news], [], [], max(0, end_s - time.monotonic()))[0]:
            if not (more := news.read(4096)):
                break
            text += more
    return text.decode(errors="replace").partition("\n")[0]


class _Background:
    """The process that stays. Each of its parts closes a copy of `news` once it has started."""

    def __init__(self, place: Place, news: int) -> None:
        """Made before the fork, while the job's processes are still above it."""
        self._place = place
        self._news = news
        self._job_name = proc.job_of(os.getpid())
        task = number(place.environ, "SLURM_TASK_PID")
        # A container with its own pids does not see the script.
        self._script = task if task and proc.exists(task) else os.getppid()
        self._output = os.path.realpath(f"/proc/{self._script}/fd/2")

    def live(self, config: str | None) -> None:
        place = self._place
        try:
            settings = usable_settings(config)
            claim = claim_node(place)
            if not claim or site_records(settings, place):
                return
        except Exception as error:
            _tell(self._news, f"GPU use is not recorded: {cause_of(error)}")
            return
        alone = place.in_script and place.has_one_node
        recorder = self._record_here(settings)
        if not place.in_script:
            claim.close()  # Our step's task on this node needs it.
            self._reach_others(settings, self._news, has_gpus=False)
            return
        if alone:
            _tell(self._news, "" if recorder else _NO_GPU)
        else:
            arguments = (settings, self._news, recorder is not None)
            threading.Thread(target=self._reach_others, args=arguments, daemon=True).start()
        # With other nodes it stays in any case, so that a second call starts no second step.
        while proc.exists(self._script) and not (alone and (not recorder or recorder.has_finished)):
            time.sleep(_LOOK_S)
        if recorder:
            recorder.stop()

    def _record_here(self, settings: Settings) -> OwnRecorder | None:
        """A running recorder, if this is the script and it has GPUs. It needs no step."""
        place = self._place
        if not (place.in_script and place.environ.get("SLURM_JOB_GPUS")):
            return None
        # A job that was submitted from a step inherits that step's variable.
        environ = {key: value for key, value in place.environ.items() if key != "SLURM_STEP_GPUS"}
        place = replace(place, environ=environ)
        recorder = OwnRecorder(settings, place, self._job_name, output=self._output)
        news = os.dup(self._news)
        recorder.start(lambda trouble: _tell(news, trouble))
        return recorder

    def _reach_others(self, settings: Settings, news: int, has_gpus: bool) -> None:
        trouble, steps = "", []
        try:
            steps = start_steps(settings, self._place)
            if not (steps or has_gpus):
                trouble = _NO_GPU
        except Exception as error:
            trouble = unreached(cause_of(error))
        for step in steps:
            trouble = step.wait_started() or trouble
            if proc.is_in_job_cgroup(os.getpid()):  # There, the job's signals reach srun too.
                step.abandon()
        _tell(news, trouble)


def _tell(news: int, trouble: str) -> None:
    with contextlib.suppress(OSError):  # The command has returned already.
        if trouble:
            os.write(news, f"{trouble}\n".encode(errors="replace"))
    os.close(news)
