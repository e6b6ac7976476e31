"""Several nodes' logs give each node's GPUs, or a message that they cannot be told apart."""

import json
import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.cli.main import main
from gpueff.standalone.log.samples import LogError
from tests.gpueff.standalone.log.writers import WRITERS, dmon, figures, query_csv, read, steady

BUSY, IDLE = (95, 40000), (0, 0)
writers = st.sampled_from(list(WRITERS)).map(WRITERS.get)
gpu_counts, lags_s = st.integers(1, 3), st.integers(0, 59)


def node(gpu, count=1, lag_s=0):
    return steady(31, *[gpu] * count, step_s=60, start_s=lag_s)


def in_blocks(queues, sizes):
    """Their items in turn, as pipes pass them on."""
    while any(queues):
        for queue in queues:
            size = next(sizes)
            yield from queue[:size]
            del queue[:size]


@pytest.fixture
def gpueff_log(tmp_path, capsys):
    def call(*texts):
        paths = [tmp_path / f"n{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        exit_code = main(["log", *map(str, paths), "--json", "--config", os.devnull])
        out, err = capsys.readouterr()
        return err if exit_code else json.loads(out)["runs"][0]

    return call


@given(
    writers,
    gpu_counts,
    lags_s,
    st.sampled_from(["{}: ", " {}: ", "P{} 0: ", "[1,{}]<stdout>:", "gpu0{}: "]),
    st.integers(0, 99),
)
def test_labelled_lines(write, count, lag_s, label, seed):
    texts = write(node(BUSY, count)), write(node(IDLE, count, lag_s)), "loss 0.25\n" * 9
    queues = [
        [label.format(task) + line for line in text.splitlines(keepends=True)]
        for task, text in enumerate(texts)
    ]
    chance = random.Random(seed)
    run, _ = read("".join(in_blocks(queues, iter(lambda: chance.randint(1, 9), 0))))
    assert figures(run) == [BUSY] * count + [IDLE] * count
    assert run.figures.coverage_pct > 96


def test_labelled_rows_under_one_header():
    header, *rows = query_csv(node(BUSY)).splitlines(keepends=True)
    text = header + "".join(f"{task}: {row}" for row in rows for task in (0, 1))
    assert figures(read(text)[0]) == [BUSY] * 2


@pytest.mark.parametrize("looks_s", [(0,), (0, 1800)])
def test_the_scripts_own_looks_are_no_further_node(looks_s):
    lines = query_csv(node(BUSY)).splitlines(keepends=True)
    looks = WRITERS["tables"]([(at_s, [IDLE]) for at_s in looks_s])
    assert figures(read(looks + "".join(f"0: {line}" for line in lines))[0]) == [BUSY]


def test_a_task_without_readings_is_named():
    lines = query_csv(node(BUSY)).splitlines(keepends=True)
    _, notes = read("".join(f"0: {line}" for line in lines) + f"1: {lines[0]}")
    assert notes == ["left out task 1: it has no readings"]


@pytest.mark.parametrize("write", [*WRITERS.values(), dmon])
def test_a_file_for_each_node(gpueff_log, write):
    run = gpueff_log(write(node(BUSY)), write(node(IDLE, lag_s=2)))
    assert [(gpu["node"], gpu["util_pct"]) for gpu in run["gpus"]] == [("n0", 95), ("n1", 0)]
    assert (run["util_pct"], run["gpu_count"]) == (47.5, 2)


def test_a_bad_file_among_several_is_named(gpueff_log):
    assert "n1.csv: it holds no readings" in gpueff_log(query_csv(node(BUSY)), "Dear diary\n")


def test_a_gpu_that_two_files_name_counts_once(gpueff_log):
    def log(start_s):
        rows = (f"{1_790_000_000 + start_s + at_s},GPU-1,50\n" for at_s in range(60))
        return "timestamp,uuid,utilization.gpu\n" + "".join(rows)

    assert gpueff_log(log(0), log(1))["gpu_count"] == 1
    assert "join them with `cat`" in gpueff_log(log(0), log(60))


@given(writers, gpu_counts, lags_s, st.permutations([BUSY, IDLE, (40, 9000)]), st.booleans())
def test_joined_files(write, count, lag_s, gpus, with_headers):
    nodes = [node(gpu, count, lag_s * (number % 2)) for number, gpu in enumerate(gpus)]
    whole = [poll for polls in nodes for poll in polls]
    run, notes = read("".join(map(write, nodes)) if with_headers else write(whole))
    assert figures(run) == [gpu for gpu in gpus for _ in range(count)]
    assert any("3 logs of the same time" in note for note in notes)


def test_joined_files_of_like_nodes():
    assert figures(read(query_csv(node(BUSY)) + query_csv(node(BUSY, lag_s=2)))[0]) == [BUSY] * 2


@given(writers, gpu_counts, lags_s, st.integers(1, 12))
def test_mixed_rows_give_the_gpus_or_a_message_but_no_mean_of_both(write, count, lag_s, block):
    queues = [node(BUSY, count), node(IDLE, count, lag_s)]
    text = write(list(in_blocks(queues, iter(lambda: block, 0))))
    try:
        outcome = sorted(figures(read(text)[0]))
    except LogError as error:
        outcome = "several nodes are mixed" in str(error)
    assert outcome in (True, [IDLE] * count + [BUSY] * count)


def test_dmon_of_two_nodes_without_times_or_memory():
    polls = sorted(node(BUSY) + node(IDLE))
    text = dmon(polls, old=True)
    with pytest.raises(LogError, match="several nodes are mixed"):
        read("".join(text.splitlines(keepends=True)[:2]) + text)


@given(writers, st.integers(0, 999))
def test_one_erratic_gpu_is_not_taken_for_several(write, seed):
    chance = random.Random(seed)
    polls = [(5 * poll, [chance.choice([BUSY, IDLE])]) for poll in range(100)]
    run, notes = read(write(polls))
    assert (len(run.gpus), notes) == (1, [])
