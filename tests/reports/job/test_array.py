import time

import pytest

from gpueff.reports.job.array import task_states
from gpueff.reports.job.listing import list_text, listed_job
from gpueff.reports.job.wording import label
from tests.reports.job import samples
from tests.reports.job.samples import SLICE_OPTION, group_of, screen, task, words
from tests.rigs.builders import START, make_gpu, make_run


def job_list(groups, reader):
    return list_text([listed_job(group) for group in groups], reader)


def test_thousands_of_short_idle_tasks_are_one_screen_judged_as_a_whole():
    tasks = [task(number, (60, 0, 0)) for number in range(2000)]
    text = screen(*tasks, samples.queued("200_[2000-2999%50]"))
    assert len(text.splitlines()) <= 24
    assert "Tasks: 2,000 COMPLETED, 1,000 PENDING" in text
    assert "GPU Efficiency: 0.0%\n" in text
    assert "GPU Time:       1-09:20:00 in all tasks" in text
    assert group_of(*tasks).array_verdict.findings[0].code == "unused"


def test_a_long_task_counts_for_more_and_the_largest_peak_is_named():
    text = words(screen(task(0, (9000, 10, 1024)), task(1, (1000, 100, 3072))))
    assert "GPU Efficiency: 19.0%" in text
    assert "10.0% (200_0) to 100.0% (200_1)" in text
    assert "3.0 GiB of 80.0 GiB in the fullest task, 200_1" in text


def test_advice_is_safe_for_the_largest_task():
    small = [task(number, (3600, 10, 2000)) for number in range(3)]
    assert SLICE_OPTION in screen(*small)
    assert SLICE_OPTION not in screen(*small, task(3, (3600, 10, 40000)))


def test_one_task_points_to_its_array():
    assert "`gpueff 200` gives advice that suits the whole array" in screen(task(3, (3600, 10, 99)))


def test_unmeasured_tasks_are_counted_apart_and_not_as_idle():
    text = words(screen(task(0, (3600, 80, 99)), samples.unrecorded(job_id="200_1")))
    assert "GPU Efficiency: 80.0% of the 01:00:00 measured" in text
    assert "Not measured: 1 of 2 runs." in text


def test_a_requeued_task_counts_once():
    again = task(0, (600, 50, 99), start=START + 9000)
    text = screen(task(0, (600, 50, 99), state="REQUEUED"), again, task(1, (600, 50, 99)))
    assert "Tasks: 2 COMPLETED\n" in text
    assert "00:30:00 in all tasks" in text


def test_an_array_that_has_not_started_gets_a_sentence():
    text = screen(samples.queued("200_0", "CANCELLED"), samples.queued("200_[1-9]"))
    assert "No task of this array has run" in text


@pytest.mark.parametrize(
    ("job_id", "count"), [("7_3", 1), ("7_[1-10]", 10), ("7_[0-9:3,20,30-31%2]", 7)]
)
def test_queued_tasks_are_counted(job_id, count):
    assert task_states([samples.queued(job_id)]) == {"PENDING": count}


def test_a_task_that_has_just_started_is_not_also_counted_as_queued():
    tasks = [task(number, (600, 50, 99)) for number in range(2)]
    assert "Tasks: 2 COMPLETED, 1 PENDING\n" in screen(*tasks, samples.queued("200_[1-2%1]"))
    assert "Tasks: 2 COMPLETED\n" in screen(*tasks, samples.queued("200_[1]"))


def test_the_list_has_a_line_for_each_run_and_folds_arrays():
    groups = [
        group_of(make_run(name=samples.HOSTILE * 5)),
        group_of(*(task(number, (600, 0, 0)) for number in range(100))),
        group_of(make_run(samples.a100_slice(), job_id_raw=43)),
        group_of(make_run(make_gpu((30, 0, 0)), job_id_raw=44, state="OUT_OF_MEMORY")),
    ]
    lines = job_list(groups, "alice").splitlines()
    day = time.strftime("%m-%d", time.localtime(START))
    assert words(lines[1]).endswith(f"COMPLETED 06:00:00 1 A100 10% 4.0G {label('too-large')}")
    assert [words(line) for line in lines[2:5]] == [
        f"200_* {day} train 100 tasks 16:40:00 1 A100 0% 0.0G " + label("unused"),
        f"43 {day} train COMPLETED 01:00:00 1 1g.10gb - 2.9G not judged",
        f"44 {day} train RAM_FULL 00:00:30 1 A100 0% 0.0G too short",
    ]
    assert "A dash means not measured" in lines[6]
    assert all(line.isprintable() and len(line) <= 80 for line in lines)


def test_the_list_names_users_unless_all_jobs_are_the_readers():
    alice, bob = group_of(make_run()), group_of(make_run(user="bob"))
    assert "alice" not in job_list([alice, alice], "alice")
    assert job_list([bob], "alice").splitlines()[1].split()[:2] == ["41", "bob"]
