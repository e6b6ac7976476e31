"""Starts recorders on the nodes that the caller cannot read itself, in a step as `watch` does."""

import contextlib
import os
import re
import select
import signal
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gpueff.base import proc
from gpueff.base.child import fork
from gpueff.base.launch import hook_command, is_personal
from gpueff.base.retry import attempts
from gpueff.model.codec import encode
from gpueff.settings.load import Settings
from gpueff.slurm import step
from gpueff.slurm.allocation import Held, held_gres
from gpueff.slurm.release import LAUNCHER_STEPS, Release, installed_release
from gpueff.standalone.record.place import Place

JOB_VARIABLE = "GPUEFF_RECORDED_JOB"  # Unlike an argument, it is hidden from other users.
STARTED = "gpueff-started:"  # A task's first line. What is wrong on its node follows.
_START_WAIT_S = 60.0
_SRUN_ERROR = "srun: error: "
_LOOK_S = 0.05
_STOP_WAIT_S = 3.0


class RecordingStep:
    """An srun whose tasks each record one node."""

    def __init__(self, command: list[str], env: dict[str, str], tasks: int, stdin: int) -> None:
        self._tasks = tasks
        # A pipe would break when we leave, and srun would then kill the step.
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._srun = subprocess.Popen(
            command, stdin=stdin, stdout=self._output, stderr=self._output, env=env, cwd="/"
        )

    def wait_started(self) -> str:
        """What is wrong, if anything, once all tasks have started or srun has given up."""
        for _ in attempts(_START_WAIT_S, _LOOK_S):
            has_ended = self._srun.poll() is not None
            text = os.pread(self._output.fileno(), 1 << 20, 0).decode(errors="replace")
            troubles = re.findall(f"^{STARTED}(.*)\n", text, re.MULTILINE)
            if len(troubles) >= self._tasks:
                return max(map(str, troubles))
            if has_ended:
                break
        lines = [line for line in text.splitlines() if not line.startswith(STARTED)]
        # Of srun's errors, the first tells; of Python's traceback, the last line.
        errors = [line for line in lines if line.startswith(_SRUN_ERROR)] or lines[-1:]
        return unreached(errors[0].removeprefix(_SRUN_ERROR) if errors else "srun did not start")

    def wait(self) -> None:
        self._srun.wait()

    def abandon(self) -> None:
        """Ends srun, and leaves the step running until Slurm ends the job.

        srun answers a signal by killing its step, and so does its child when srun dies. The
        job's DerivedExitCode would show that.
        """
        if self._srun.poll() is not None:  # Its pid may be another process's by now.
            return
        for pid in proc.pids():
            if next(proc.ancestors(pid), None) == self._srun.pid:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self._srun.kill()
        self._srun.wait()


def unreached(reason: str) -> str:
    return f"some of this job's GPUs are not recorded: {reason}"


def start_steps(
    settings: Settings, place: Place, part: str = "", stdin: int = subprocess.DEVNULL
) -> list[RecordingStep]:
    """Steps on all the job's nodes that have GPUs, but for the one where its script is calling."""
    slurm, steps = settings.slurm, []
    config = os.path.abspath(settings.file) if settings.file else ""
    program = hook_command("record", config, part, isolated=not is_personal())
    release = installed_release(slurm)
    for found in _components(settings, place):
        job = replace(found.job, cluster=place.cluster)
        held = held_gres(slurm, job.job_id_raw)
        step.count_gres(job, held)
        if place.in_script and job.job_id_raw == place.job_id_raw:
            held.pop(place.node, None)
        env = step.step_environment(slurm) | {
            JOB_VARIABLE: encode(job).decode(),
            "SLURM_CLUSTER_NAME": place.cluster,
            "SLURM_RESTART_COUNT": place.environ.get("SLURM_RESTART_COUNT", "0"),
        }
        for nodes in _groups(held, release):
            options, tasks = step.step_options(found, nodes, release)
            command = step.step_command(slurm, job, options, program)
            steps.append(RecordingStep(command, env, tasks, stdin))
    return steps


def _components(settings: Settings, place: Place) -> list[step.Queued]:
    """The job, or all the parts of a heterogeneous one. An array's id lists its other tasks too."""
    found = step.queued(settings.slurm, f"--jobs={place.job_id_raw}")
    return [
        each
        for each in found
        if each.job.job_id_raw == place.job_id_raw
        or each.job.job_id.startswith(f"{place.job_id_raw}+")
    ]


def _groups(held: dict[str, Held], release: Release) -> Iterator[dict[str, Held]]:
    """Nodes on which one step can give a single task all the job's GPUs."""
    by_count: dict[int, dict[str, Held]] = defaultdict(dict)
    for node, entries in held.items():
        count = 0 if LAUNCHER_STEPS.applies_to(release) else sum(each.count for each in entries)
        by_count[count][node] = entries
    yield from by_count.values()


class OtherNodes:
    """Records the other nodes for as long as a command runs. It neither raises nor prints."""

    def __init__(self, settings: Settings, part: str) -> None:
        self._pipes: tuple[int, int] | None = None  # To the step's input, and from the child.
        place = Place.from_environment(os.environ)
        if not place or not place.in_script or place.has_one_node:
            return
        with contextlib.suppress(OSError):
            steps_input, to_steps = os.pipe()
            from_child, news = os.pipe()
            fork(lambda: _carry(settings, place, part, steps_input, news), {steps_input, news})
            os.close(steps_input)
            os.close(news)
            self._pipes = to_steps, from_child

    def wait_started(self, seconds: float) -> None:
        if self._pipes:
            select.select([self._pipes[1]], [], [], seconds)

    def stop(self) -> None:
        """Ends the recorders, and waits a moment for their last records."""
        if self._pipes:
            (to_steps, from_child), self._pipes = self._pipes, None
            os.close(to_steps)
            while select.select([from_child], [], [], _STOP_WAIT_S)[0] and os.read(from_child, 1):
                pass
            os.close(from_child)


def _carry(settings: Settings, place: Place, part: str, steps_input: int, news: int) -> None:
    """Runs the steps. A byte on `news` tells of their start, and its closing of their end."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.setsid()
    steps = start_steps(settings, place, part, steps_input)
    for each in steps:
        each.wait_started()
    os.write(news, b"!")
    for each in steps:
        each.wait()
