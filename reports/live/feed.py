"""The process that carries the agents, and the frames that came from it."""

import contextlib
import os
import subprocess
import threading
import time
from typing import IO

from gpueff.base.launch import hook_command, is_personal
from gpueff.reports.live.frames import Assembler, Frame

_FIRST_FRAME_WAIT_S = 45.0  # Without persistence mode, NVML takes seconds for each GPU.
_ANSWER_WAIT_S = 1.0
_EXIT_WAIT_S = 3.0


def agent_command(job_id_raw: int, config: str | None, shared: bool) -> list[str]:
    arguments = [f"--job={job_id_raw}", f"--config={config or ''}"]
    if shared:
        arguments.append("--shared")
    return hook_command("agent", *arguments, isolated=not is_personal())


class Feed:
    """Runs the agents and keeps their frames. They end with their input, also if we are killed."""

    def __init__(self, command: list[str], env: dict[str, str], tasks: int) -> None:
        self._tasks = tasks
        self.complaint = ""  # The first error that it printed.
        self._began_s = time.monotonic()
        self._frames: dict[int, tuple[Frame, float]] = {}
        self._news = threading.Condition()
        self.alive = True
        # In a session of its own: a signal would make srun kill the step, which the job's
        # DerivedExitCode would show.
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd="/", start_new_session=True
        )
        assert self._process.stdin
        self._input = self._process.stdin
        os.set_blocking(self._input.fileno(), False)
        self._complaints = threading.Thread(
            target=self._read_complaints, args=(self._process.stderr,), daemon=True
        )
        self._complaints.start()
        threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True).start()

    def frames(self) -> list[tuple[Frame, float]]:
        """Each task's latest frame, with its age in seconds."""
        with self._news:
            now_s = time.monotonic()
            return [(frame, now_s - at_s) for _, (frame, at_s) in sorted(self._frames.items())]

    def ask(self) -> bool:
        """Asks for frames, and waits a moment for them; False while the first are still to come."""
        asked_s = time.monotonic()
        with contextlib.suppress(OSError):
            os.write(self._input.fileno(), b"\n")

        def answered() -> bool:
            return sum(at_s >= asked_s for _, at_s in self._frames.values()) >= self._tasks

        with self._news:
            self._news.wait_for(lambda: answered() or not self.alive, _ANSWER_WAIT_S)
            starting = len(self._frames) < self._tasks and self.alive
        return not starting or time.monotonic() - self._began_s > _FIRST_FRAME_WAIT_S

    def close(self) -> None:
        self._input.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT_S)

    def _read(self, stream: IO[bytes]) -> None:
        assembler = Assembler()
        with stream:
            for line in stream:
                if arrived := assembler.add(line):
                    with self._news:
                        self._frames[arrived[0]] = arrived[1], time.monotonic()
                        self._news.notify()
        self._complaints.join(_EXIT_WAIT_S)
        with self._news:
            self.alive = False
            self._news.notify()

    def _read_complaints(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                text = line.decode(errors="replace").strip()
                # Of Python's traceback, the last line tells; of srun's errors, the first.
                if text and not self.complaint.startswith("srun: error"):
                    self.complaint = text
