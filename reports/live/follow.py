"""Scenes of a Slurm job, from the queue through its run to its final report."""

import os
import time
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace

from gpueff.advice.judge import judge
from gpueff.base import units
from gpueff.base.errors import GpueffError
from gpueff.inventory.published import load_inventory
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.query.judged import judge_jobs
from gpueff.query.lookup import find_runs, parse_job_id
from gpueff.reports.job.report import group_report
from gpueff.reports.live.choose import in_queue, watch_id, with_gpus
from gpueff.reports.live.feed import Feed, agent_command
from gpueff.reports.live.pace import Pace
from gpueff.reports.live.scene import Scene, Scenes, memory_full_in_s, scene_of
from gpueff.settings.load import Settings
from gpueff.slurm import step
from gpueff.slurm.allocation import Held, held_gres
from gpueff.slurm.command import SlurmError
from gpueff.slurm.release import installed_release

_QUEUE_CHECK_S = 60.0  # While the step runs. Its end tells sooner that the job's has come.
_SOONEST_CHECK_S, _LATEST_CHECK_S = 1.0, 15.0
_FINAL_WAIT_S = 30.0


def stored_runs(settings: Settings, job_id: str) -> list[Run]:
    """The job's runs, on the cluster that squeue and srun ask; sacct would take the local one."""
    return find_runs(settings, parse_job_id(job_id), os.environ.get("SLURM_CLUSTERS") or None)


def final_report(settings: Settings, runs: list[Run]) -> str:
    return group_report(judge_jobs([runs], settings)[0], settings)


class Follower:
    def __init__(self, settings: Settings, found: step.Queued, pace: Pace) -> None:
        self._settings = settings
        self._pace = pace
        self._inventory = load_inventory(settings)
        self._found = found
        self._gone = False
        self._held: dict[str, Held] = {}
        self._checked_s = self._changed_s = time.monotonic()
        self._last_live = Scene(Run(found.job))

    def scenes(self) -> Scenes:
        while not self._pace.stopped.is_set():
            state = self._found.job.state
            ending_s = time.monotonic() - self._changed_s
            if self._gone or (state == "COMPLETING" and ending_s > _FINAL_WAIT_S):
                yield from self._end()
                return
            if state == "RUNNING":
                yield from self._run()
            else:
                yield self._waiting()
                self._pace.stopped.wait(_SOONEST_CHECK_S)
                self._check_queue()

    def _check_queue(self, after_s: float | None = None) -> None:
        """Reads the queue again if it is due: by default, less often while nothing changes."""
        now_s, before = time.monotonic(), self._found.job
        if after_s is None:
            after_s = min(_LATEST_CHECK_S, max(_SOONEST_CHECK_S, (now_s - self._changed_s) / 10))
        if now_s - self._checked_s < after_s:
            return
        job = self._job()
        try:
            found = in_queue(self._settings.slurm, watch_id(before.job_id))
        except SlurmError:  # Jobs outlast a controller that is away.
            found = [replace(self._found, job=job)]
        found = with_gpus(found, self._settings)
        self._gone, self._checked_s = not found, time.monotonic()
        self._found = found[0] if found else replace(self._found, job=job)
        if self._found.job.state != before.state:
            self._changed_s = now_s

    def _job(self) -> Job:
        """The job, with its clock moved on since the queue was last read."""
        job = replace(self._found.job)
        if job.state == "RUNNING":
            job.elapsed_s = round((job.elapsed_s or 0) + time.monotonic() - self._checked_s)
        step.count_gres(job, self._held)
        return job

    def _waiting(self) -> Scene:
        job = self._job()
        if job.state == "COMPLETING":
            return replace(self._last_live, notes=["The job is ending."], frames=[], ready=False)
        reason = "" if self._found.reason == "None" else f" ({self._found.reason})"
        return Scene(Run(job), [f"Waiting for the job to run{reason}."])

    def _same_run(self, start: int | None) -> bool:
        """Whether the run with that start goes on. A suspended one does, and keeps its step."""
        job = self._found.job
        going = job.state in ("RUNNING", "SUSPENDED", "STOPPED") and job.start == start
        return going and not self._gone and not self._pace.stopped.is_set()

    def _run(self) -> Scenes:
        start = self._found.job.start
        try:
            trouble = yield from self._live(start)
        except SlurmError as error:
            trouble = str(error)
        self._changed_s = time.monotonic()
        # A step ends a moment before its job does, which is no cause for the fallback.
        if self._same_run(start) and not self._pace.stopped.wait(_SOONEST_CHECK_S):
            self._check_queue(0)
        run, read_s = Run(self._job()), -_QUEUE_CHECK_S
        while self._same_run(start):
            if time.monotonic() - read_s > _LATEST_CHECK_S:
                run, read_s = (self._runs() or [run])[-1], time.monotonic()
            yield self._shipped(run, trouble)
            self._pace.next_turn()
            self._check_queue()

    def _live(self, start: int | None) -> Generator[Scene, None, str]:
        """Yields scenes from a step in the job, and returns why the step has ended."""
        slurm = self._settings.slurm
        yield Scene(Run(self._job()), ["Starting a step in the job."], ready=False)
        self._held = held_gres(slurm, self._found.job.job_id_raw)
        job = self._job()
        options, tasks = step.step_options(self._found, self._held, installed_release(slurm))
        agent = agent_command(job.job_id_raw, self._settings.file, job.gpu_shares > 0)
        command = step.step_command(slurm, job, options, agent)
        with closing(Feed(command, step.step_environment(slurm), tasks)) as feed:
            while feed.alive and self._same_run(start):
                if not feed.ask() or not feed.alive:
                    continue
                scene = scene_of(self._job(), feed.frames(), list(self._held) or job.nodes)
                self._last_live = self._judged(scene)
                yield self._last_live
                self._pace.next_turn(feed)
                steady = len(scene.frames) == tasks and scene.run.job.state == "RUNNING"
                self._check_queue(_QUEUE_CHECK_S if steady else None)
        return feed.complaint.removeprefix("srun: error: ") or "the watch's step has ended"

    def _shipped(self, run: Run, trouble: str) -> Scene:
        # Accounting may still hold the run before a requeue as the last.
        records = [record for record in run.records if record.ended_by is None]
        note = "No node has sent a record yet."
        if records:
            age_s = max(0, time.time() - min(record.end for record in records))
            note = f"This is the record that the nodes sent, {units.rough_time(age_s)} old."
        return self._judged(Scene(Run(self._job(), records), [f"Not live: {trouble}.", note]))

    def _judged(self, scene: Scene) -> Scene:
        job, records = scene.run.job, scene.run.records
        if records:
            # With an end, the time before the watch counts as uncovered, and not as late.
            end = int(time.time()) if scene.since_watch else None
            run = Run(replace(job, cluster=records[0].cluster, end=end), records)
            scene.verdict = judge(run, self._inventory, self._settings)
            scene.full_in_s = memory_full_in_s(run, self._settings.advice)
        return scene

    def _runs(self) -> list[Run]:
        with suppress(GpueffError):
            return stored_runs(self._settings, watch_id(self._found.job.job_id))
        return []

    def _end(self) -> Scenes:
        last_live, deadline_s = self._last_live, time.monotonic() + _FINAL_WAIT_S
        yield replace(
            last_live, notes=["The job has ended; its report follows."], frames=[], ready=False
        )
        recorded = bool(last_live.run.records) and not last_live.since_watch
        while not _is_final(runs := self._runs(), recorded) and time.monotonic() < deadline_s:
            if self._pace.stopped.wait(_SOONEST_CHECK_S):
                return
        if not runs or runs[-1].job.end is None:  # Accounting is absent or behind.
            runs = [Run(replace(self._job(), state=None, end=int(time.time())))]
        if not runs[-1].is_recorded:
            runs[-1] = Run(runs[-1].job, last_live.run.records)
        yield replace(last_live, report=final_report(self._settings, runs))


def _is_final(runs: list[Run], recorded: bool) -> bool:
    """Whether accounting has the job's end, and all its records if it was recorded."""
    return bool(runs) and runs[-1].job.end is not None and (runs[-1].is_final or not recorded)
