"""Where a run's figures came from, and when they are final."""

import json
from dataclasses import replace

import pytest

from gpueff.model.codec import RecordError, decode, encode
from gpueff.model.comment import read_text_comment, text_comment
from gpueff.model.from_comment import estimated_gpus
from gpueff.model.js1 import js1_comment, read_js1_comment
from gpueff.model.run import Run
from gpueff.model.source import Source
from tests.rigs.builders import make_gpu, make_run


@pytest.mark.parametrize("source", Source)
def test_a_stored_run_keeps_its_source(source):
    content = encode(replace(make_run(), source=source))
    assert json.loads(content)["source"] == source.value
    assert {gpu.source for gpu in decode(Run, content).gpus} == {source}


def test_a_run_stored_without_a_source_is_from_records():
    stored = json.loads(encode(make_run())) | {"partial": False, "stated": None}
    del stored["source"], stored["given_figures"]
    assert decode(Run, json.dumps(stored).encode()) == make_run()


@pytest.mark.parametrize("source", ["guess", 1, None, []])
def test_an_unknown_source_is_no_record(source):
    stored = json.loads(encode(make_run())) | {"source": source}
    with pytest.raises(RecordError):
        decode(Run, json.dumps(stored).encode())


def test_a_run_is_final_once_it_has_ended_and_every_node_has_sent_its_last_record():
    run = make_run()
    assert run.is_final
    assert not Run(run.job).is_final
    assert not Run(replace(run.job, end=None), run.records).is_final
    assert not Run(run.job, [replace(run.records[0], ended_by=None)]).is_final
    assert not make_run(nodes=["n1", "n2"], gpu_count=2).is_final


def test_a_run_from_a_comment_is_final_though_it_lists_no_node():
    run = make_run(*[make_gpu((3600, 50, 4096))] * 9, nodes=["n1", "n2"])
    read = read_text_comment(run.job, text_comment(run))
    assert not read.records
    assert read.is_final
    assert read_js1_comment(run.job, js1_comment(run)).is_final


def test_gpus_that_a_comment_does_not_list_get_its_mean_and_its_working_phase():
    run = make_run(*[make_gpu((1024, 0, 0), (3072, 80, 4096))] * 9)
    gpus, is_phase_known = estimated_gpus(read_text_comment(run.job, text_comment(run)))
    assert is_phase_known
    assert [(gpu.usage.util_pct, gpu.usage.idle_start_s) for gpu in gpus] == [(60, 1024)] * 9
