"""All that one picture of the live view shows, put together from the agents' frames."""

from collections.abc import Generator
from dataclasses import dataclass, field

from gpueff.advice.findings import Verdict
from gpueff.advice.memory_growth import growth
from gpueff.base import units
from gpueff.model.figures import known_s
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.reports.job.phrases import some_of
from gpueff.reports.live.frames import Frame, GpuNow
from gpueff.settings.advice import Advice

_STALE_FRAME_S = 5.0
_STALE_RECORD_S = 60.0


@dataclass
class Scene:
    run: Run
    notes: list[str] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)  # Those that are fresh.
    verdict: Verdict | None = None
    full_in_s: float | None = None  # Until growing memory fills a GPU.
    since_watch: bool = False  # The history begins with the watch, not with the job.
    ready: bool = True  # False while a better picture is seconds away.
    report: str | None = None  # The job has ended, and this takes the view's place.

    def __post_init__(self) -> None:
        self._now = {(frame.node, gpu.uuid): gpu for frame in self.frames for gpu in frame.gpus}

    @property
    def is_live(self) -> bool:
        return any(frame.gpus for frame in self.frames)

    def now(self, gpu: HeldGpu) -> GpuNow | None:
        return self._now.get((gpu.node, gpu.device.uuid))


Scenes = Generator[Scene, None, None]


def scene_of(
    job: Job, aged: list[tuple[Frame, float]], nodes: list[str], source: Source = Source.RECORDS
) -> Scene:
    """The scene from each task's last frame and its age. `nodes` should all have sent one."""
    frames = [frame for frame, _ in aged]
    fresh = [frame for frame, age_s in aged if age_s < _STALE_FRAME_S]
    notes = list(dict.fromkeys(f"{each.node}: {each.problem}." for each in frames if each.problem))
    answering = {frame.node for frame in fresh}
    if missing := [node for node in nodes if node not in answering]:
        notes.append(f"No answer from {some_of(missing)}.")
    records = _records(frames)
    since_watch = any(frame.record and not frame.from_recorder for frame in frames)
    if records and not since_watch:
        lag_s = (job.elapsed_s or 0) - min(known_s(job, [record]) for record in records)
        if lag_s > _STALE_RECORD_S:
            notes.append(f"The recorder's history stops {units.rough_time(lag_s)} ago.")
    return Scene(Run(job, records, source), notes, fresh, since_watch=since_watch)


def memory_full_in_s(run: Run, advice: Advice) -> float | None:
    """The time until growing memory fills the first GPU. It needs no verdict on the whole run."""
    growths = filter(None, (growth(gpu, advice) for gpu in run.gpus))
    return min((each.full_in_s for each in growths if each.full_in_s is not None), default=None)


def _records(frames: list[Frame]) -> list[NodeRecord]:
    """The frames' records, by node. Of a node's tasks, all send the recorder's or each its own."""
    recorded = {each.node: each.record for each in frames if each.record and each.from_recorder}
    own = [each.record for each in frames if each.record and each.node not in recorded]
    return sorted([*recorded.values(), *own], key=lambda record: (len(record.node), record.node))
