import json
from io import StringIO

import pytest

from gpueff.advice.rules import CODES
from gpueff.reports.job.data import write_json
from gpueff.reports.job.listing import job_table
from gpueff.reports.job.wording import label
from tests.reports.job import samples
from tests.reports.job.samples import group_of, screen, settings_with, task, words
from tests.rigs.builders import make_gpu, make_run

BUSY = (3600, 95, 50000)


def busy(gpus=1, **job):
    return make_run(*(make_gpu(BUSY) for _ in range(gpus)), **job)


def listed_as(group):
    header, row = job_table([group], "alice")
    return row[header.index("Advice") :]


def test_an_all_clear_names_only_what_could_be_checked():
    one, two = (words(screen(busy(gpus))).partition("No problem found.")[2] for gpus in (1, 2))
    assert all(check in one for check in ("unused GPUs", "long idle times", "low use"))
    assert "uneven work" in two
    assert "uneven work" not in one
    assert "growing memory" in one
    assert "growing memory" not in words(screen(make_run(make_gpu((3600, 95, None)))))


@pytest.mark.parametrize(
    ("job", "sentence"),
    [
        ({"state": "FAILED"}, "The job failed."),
        ({"state": None, "exit_status": 1}, "The job failed."),
        ({"step_failed": True}, "The job had a step that failed."),
        ({"state": "TIMEOUT"}, "The job ran into its time limit."),
        ({"state": "OUT_OF_MEMORY"}, "The job ran out of RAM"),
        ({"state": "NODE_FAIL"}, "The job ended as NODE_FAIL."),
        ({"state": "CANCELLED", "time_limit_s": 86400}, "The job was cancelled early."),
    ],
)
def test_a_failed_job_gets_no_all_clear(job, sentence):
    text = words(screen(busy(**job)))
    assert sentence in text
    assert "No problem" not in text
    assert listed_as(group_of(busy(**job))) == "ended early"


def test_an_array_with_a_task_that_failed_unrecorded_gets_no_all_clear():
    tasks = [task(number, BUSY) for number in range(9)]
    assert "No problem found." in screen(*tasks)
    text = screen(*tasks, samples.unrecorded(job_id="200_9", state="FAILED"))
    assert "A task failed." in text
    assert "No problem" not in text


def test_a_running_job_is_fine_only_so_far():
    run = busy(end=None, state="RUNNING")
    assert "No problem found so far." in screen(run)
    assert listed_as(group_of(run)) == "fine so far"


def test_the_list_has_a_word_for_each_kind_of_no_advice():
    voided = group_of(make_run())
    voided.members[0].voided = "a test"
    groups = {
        "fine": group_of(busy()),
        "too short": group_of(make_run(make_gpu((30, 0, 0)))),
        "not judged": group_of(make_run(samples.a100_slice())),
        "no figures": group_of(samples.unrecorded()),
        "not started": group_of(samples.queued("200_[1-5]")),
        "voided": voided,
    }
    assert [listed_as(group) for group in groups.values()] == list(groups)


def test_each_rule_has_a_short_label_of_its_own():
    labels = [label(code) for code in CODES]
    assert len(set(labels)) == len(labels)
    assert max(map(len, labels)) <= 14


def test_freeable_hours_are_null_only_for_a_run_that_was_not_judged():
    stream, runs = StringIO(), (make_run(), busy(), make_run(samples.a100_slice()))
    write_json([group_of(run) for run in runs], settings_with(), stream)
    too_large, fine, unknown = json.loads(stream.getvalue())["runs"]
    assert 0 < too_large["freeable_gpu_hours"] < 6
    assert (fine["freeable_gpu_hours"], unknown["freeable_gpu_hours"]) == (0, None)
    assert [each["fits"] for each in too_large["estimates"] if each["slice"] == "1g.10gb"] == [True]


def test_a_failure_with_flat_full_memory_points_to_the_memory():
    full = make_run(make_gpu((3600, 95, 80000)), state="FAILED")
    assert "probably ran out of GPU memory" in words(screen(full))
    assert "TensorFlow always holds that much" in words(screen(full))
    assert "GPU memory" not in words(screen(busy(state="FAILED")))


def test_a_condition_stands_only_before_the_advice_that_needs_it():
    leak = make_gpu(*[(60, 10, 1000 + 100 * at) for at in range(60)])
    text = words(screen(make_run(leak, state=None)))
    assert text.index("still growing") < text.index("did not fail") < text.index("mostly idle")
