from hypothesis import given
from hypothesis import strategies as st

from gpueff.reports.live.frames import (
    MAX_FRAME_BYTES,
    Assembler,
    Frame,
    GpuNow,
    ProcessNow,
    as_lines,
)
from tests.rigs.builders import make_run


def frame_with(command):
    return Frame("n1", gpus=[GpuNow("GPU-0", 12.5, processes=[ProcessNow(1, command=command)])])


def assembled(lines):
    assembler = Assembler()
    return list(filter(None, map(assembler.add, lines)))


@given(st.lists(st.text(), min_size=1, max_size=4), st.integers(1, 400), st.randoms())
def test_frames_survive_mixing_with_other_tasks_and_noise(texts, repeats, random):
    frames = [frame_with(f" {text} " * repeats) for text in texts]
    queues = [as_lines(frame, task) for task, frame in enumerate(frames)]
    queues.append([b"Welcome\n", b"\n", b"gpueff is not here\n", b"gpueff 99 . {\n", b"\xff\n"])
    lines = []
    while queues := [queue for queue in queues if queue]:
        lines.append(random.choice(queues).pop(0))
    assert max(map(len, lines)) < 1024
    assert dict(assembled(lines)) == dict(enumerate(frames))


def test_a_record_holds_until_its_task_sends_another():
    (record,) = make_run().records
    lines = as_lines(Frame("n1", record), 0) + as_lines(Frame("n2"), 1) + as_lines(Frame("n1"), 0)
    assert [frame.record for _, frame in assembled(lines)] == [record, None, record]


def test_an_oversized_frame_is_dropped_alone():
    lines = as_lines(frame_with("x" * (MAX_FRAME_BYTES + 2000)), 0) + as_lines(frame_with("ok"), 0)
    assert assembled(lines) == [(0, frame_with("ok"))]
