"""What an agent tells the watcher, and how it travels. Unknown is None."""

from dataclasses import dataclass, field

from gpueff.model.codec import RecordError, decode, encode
from gpueff.model.record import NodeRecord

# srun mixes the tasks' output in pieces of up to 1024 bytes, so a frame goes in shorter lines.
_PIECE_BYTES = 900
_TAG, _MORE, _LAST = b"gpueff", b"+", b"."
MAX_FRAME_BYTES = 16 << 20


@dataclass
class ProcessNow:
    pid: int
    user: str | None = None
    mem_mib: int | None = None
    util_pct: float | None = None
    command: str | None = None


@dataclass
class GpuNow:
    uuid: str | None
    util_pct: float | None = None
    mem_mib: int | None = None
    power_w: float | None = None
    temperature_c: int | None = None
    fan_pct: int | None = None
    pstate: int | None = None
    processes: list[ProcessNow] | None = None
    lost: bool = False
    sm_pct: float | None = None  # By GPM, since the last frame.
    tensor_pct: float | None = None


@dataclass
class Frame:
    node: str
    record: NodeRecord | None = None  # Left out while it is the same as in the frame before.
    from_recorder: bool = False  # Else the agent made the record, since the watch began.
    driver: str | None = None
    cuda: str | None = None
    gpus: list[GpuNow] = field(default_factory=list)
    problem: str | None = None


def as_lines(frame: Frame, task: int) -> list[bytes]:
    content = encode(frame)
    starts = range(0, len(content), _PIECE_BYTES)
    return [
        b"%s %d %s %s\n"
        % (_TAG, task, _LAST if at == starts[-1] else _MORE, content[at : at + _PIECE_BYTES])
        for at in starts
    ]


class Assembler:
    """Puts the tasks' lines together again, and passes over any others, such as a TaskProlog's."""

    def __init__(self) -> None:
        self._begun: dict[int, bytearray] = {}
        self._records: dict[int, NodeRecord | None] = {}

    def add(self, line: bytes) -> tuple[int, Frame] | None:
        """The task and its frame, if this line ends one."""
        words = line.removesuffix(b"\n").split(b" ", 3)
        if len(words) < 4 or words[0] != _TAG or not words[1].isdigit():
            return None
        task = int(words[1])
        content = self._begun.setdefault(task, bytearray())
        if len(content) < MAX_FRAME_BYTES:
            content += words[3]
        if words[2] != _LAST:
            return None
        try:
            frame = decode(Frame, bytes(self._begun.pop(task)))
        except RecordError:
            return None
        frame.record = self._records[task] = frame.record or self._records.get(task)
        return task, frame
