import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.model.run import Run
from gpueff.reports.live.frames import Frame, GpuNow, ProcessNow
from gpueff.reports.live.scene import memory_full_in_s, scene_of
from gpueff.reports.live.tables import Look
from gpueff.reports.live.view import plain_frame, screenful
from gpueff.settings.advice import Advice
from tests.reports.charts.samples import with_gpm
from tests.reports.job.samples import group_of
from tests.reports.live.reading import column, gpu_rows, process_rows
from tests.rigs.builders import make_gpu, make_run

NOTES = {"too-large": {"text": "Many words. " * 20 + "The end."}}
LONG_VERDICT = group_of(make_run(), advice={"notes": NOTES}).members[0].verdict


def running(count, command="python train.py", **job):
    """A job and its frame: each GPU was idle for an hour, then at 100% for one."""
    phases = (3600, 0, 0), (3600, 100, 80000)
    gpus = [make_gpu(*phases, index=n, uuid=f"GPU-{n}") for n in range(count)]
    run = make_run(*gpus, **{"end": None, "state": "RUNNING", "time_limit_s": 9000, **job})
    process = ProcessNow(4194303, "alice", 80000, 100, command)
    now = [GpuNow(gpu.device.uuid, 100, 70000, 399, 70, 100, 0, [process]) for gpu in gpus]
    return run.job, Frame("n1", run.records[0], True, "570.86.15", "12.8", now)


def scene(job, *frames, age_s=0):
    found = scene_of(job, [(frame, age_s) for frame in frames], job.nodes)
    return replace(found, verdict=LONG_VERDICT)


def screen(shown, scrolled=0):
    return "\n".join(line.plain for line in screenful(shown, Look(80, 24), scrolled)[0])


def test_history_mean_peak_and_time_left():
    frame = plain_frame(scene(*running(1)), Look(80))
    assert frame.startswith("Job 41 (train)  alice  RUNNING  02:00:00  00:30:00 left\n")
    assert "So far: busy 50% of the time, held at most 78.1 GiB, 0.42 kWh" in frame
    (row,) = gpu_rows(frame)
    assert column([row], "util", "memory", "mean", "peak") == [
        ("100%", "70000/81920", "50%", "80000")
    ]
    assert (row["history"][:4], row["history"][-4:]) == ("▁▁▁▁", "████")


def test_a_job_without_a_limit_has_no_time_left():
    frame = plain_frame(scene(*running(1, time_limit_s=365 * 86400)), Look(80))
    assert frame.startswith("Job 41 (train)  alice  RUNNING  02:00:00\n")


def test_eight_gpus_and_their_processes_fit_and_the_whole_verdict_is_below():
    shown = scene(*running(8))
    top = screen(shown)
    assert (len(gpu_rows(top)), len(process_rows(top))) == (8, 8)
    end = screen(shown, scrolled=999)
    assert "Verdict: " in top
    assert "The end." not in top
    assert "The end." in " ".join(end.split())
    assert "#SBATCH --gres=gpu:" in end


def with_activity(job, frame):
    with_gpm(Run(job, [frame.record]))
    return job, replace(frame, gpus=[replace(gpu, sm_pct=50, tensor_pct=25) for gpu in frame.gpus])


def test_eight_gpus_fit_with_sm_and_tensor_activity_now_and_so_far():
    top = screen(scene(*with_activity(*running(8))))
    assert column(gpu_rows(top), "sm", "tensor", "peak") == [("50%", "25%", "80000")] * 8
    assert len(process_rows(top)) == 8
    assert re.search(r"SM activity ▁+.▅+ mean 25%  Tensor activity ▁+.▃+ mean 12%", top)
    assert "Verdict: " in top


def test_activity_has_graphs_on_a_tall_screen_and_no_place_without_gpm():
    lines, _ = screenful(scene(*with_activity(*running(1))), Look(80, 50), 0)
    titles = [line.plain.partition(",")[0] for line in lines if ", over 2 hours" in line.plain]
    assert titles == ["Busy time", "Memory held", "SM activity", "Tensor activity"]
    assert "Tensor" not in screen(scene(*running(1)))


def test_only_memory_that_still_grows_has_a_time_to_be_full():
    rising = [(60, 90, 20480 + 256 * minute) for minute in range(120)]  # Half way to 80 GiB.
    run = make_run(make_gpu((7200, 90, 4096)), make_gpu(*rising), end=None)
    assert memory_full_in_s(run, Advice()) == pytest.approx(7200, rel=0.03)
    flat = make_run(make_gpu(*rising, (3600, 90, rising[-1][2])), end=None)
    assert memory_full_in_s(flat, Advice()) is None


@pytest.mark.parametrize("notes", [[], ["A note that leaves the verdict one line."]])
def test_the_time_until_memory_is_full_shows_beside_eight_gpus(notes):
    top = screen(replace(scene(*with_activity(*running(8))), full_in_s=7200, notes=notes))
    assert "GPU memory keeps growing. It will be full in about 2 hours.\n" in top
    assert (len(gpu_rows(top)), len(process_rows(top))) == (8, 8)
    assert ("Verdict: " in top) == (not notes)


def test_an_array_task_has_its_users_name_for_it():
    assert screen(scene(*running(1, job_id="37_4"))).startswith("Job 37_4 (train)")


def test_a_command_that_looks_like_markup_stays_text():
    command = "run [bold]a[/bold] [/] :smile:"
    assert column(process_rows(screen(scene(*running(1, command)))), "command") == [command]


def test_an_old_frame_gives_history_and_no_present_figures():
    frame = plain_frame(scene(*running(1), age_s=9), Look(80))
    assert "No answer from n1." in frame
    assert "50% 80000" in frame
    assert "70000" not in frame
    assert process_rows(frame) == []


def test_a_recorder_that_stopped_is_pointed_out():
    job, frame = running(1)
    assert "history stops 10 minutes ago" in screen(scene(replace(job, elapsed_s=7800), frame))


def test_tasks_that_each_see_one_gpu_add_up_to_the_node():
    job, frame = running(3)
    parts = [replace(frame, gpus=[gpu]) for gpu in frame.gpus[:2]]
    assert column(gpu_rows(screen(scene(job, *parts))), "util") == ["100%", "100%", "n/a"]


@given(
    st.sampled_from([1, 3, 20]),
    st.builds(Look, st.integers(1, 250), st.integers(3, 70), st.booleans()),
    st.integers(0, 80),
    st.text(),
)
def test_any_text_fills_any_screen_exactly(count, look, scrolled, text):
    lines, _ = screenful(scene(*running(count, text, name=text)), look, scrolled)
    assert len(lines) == look.height
    for line in lines:
        assert line.cell_len <= look.width
        assert line.plain.isprintable()
        assert line.plain.isascii() or not look.ascii
