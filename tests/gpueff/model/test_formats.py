import base64
import gzip
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.model import js1
from gpueff.model.codec import NewerRecordError, RecordError, decode, encode
from gpueff.model.comment import read_text_comment, text_comment
from gpueff.model.run import Run
from gpueff.model.source import Source
from tests.rigs.builders import make_gpu, make_run

gpus = st.builds(
    lambda util, mem, name: make_gpu((3600, util, mem), name=name),
    st.none() | st.integers(0, 100),
    st.none() | st.integers(0, 81920),
    st.just("NVIDIA A100 80GB PCIe MIG 1g.10gb") | st.text(max_size=90),
)
runs = st.lists(gpus, min_size=1, max_size=12).map(lambda each: make_run(*each, name="Secret'job"))
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(runs)
def test_a_run_survives_its_format(run):
    assert decode(Run, encode(run)) == run


@given(st.data(), json_values)
def test_a_spoilt_record_is_refused_or_usable(data, junk):
    content = place = json.loads(encode(make_run()))
    while True:
        key = data.draw(st.sampled_from(list(place) if type(place) is dict else range(len(place))))
        if not (place[key] and type(place[key]) in (dict, list) and data.draw(st.integers(0, 9))):
            break
        place = place[key]
    place[key] = junk
    try:
        run = decode(Run, json.dumps(content).encode())
    except RecordError:
        return
    assert text_comment(run).startswith("gpueff1 util=")


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b"\xff", b"[" * 100_000, b'{"format": 1}'])
def test_what_is_no_record_is_refused(content):
    with pytest.raises(RecordError, match="not a gpueff record"):
        decode(Run, content)


def test_later_keys_are_ignored_and_a_later_format_is_named():
    content = json.loads(encode(make_run()))
    assert decode(Run, json.dumps({**content, "more": 1}).encode()) == make_run()
    with pytest.raises(NewerRecordError):
        decode(Run, json.dumps({**content, "format": 2}).encode())


@given(runs)
def test_the_comment_is_short_plain_nameless_and_read_back(run):
    line = text_comment(run)
    assert len(line) <= 256
    assert set(line) <= set("abcdefghijklmnopqrstuvwxyz0123456789 =_.-+/")
    assert not any(name in line for name in ("alice", "secret", " n1"))
    read = read_text_comment(run.job, line)
    assert read.source is Source.COMMENT
    assert read.figures.util_pct == pytest.approx(run.figures.util_pct, abs=0.051)
    assert read.figures.mem_peak_mib == run.figures.mem_peak_mib
    if read.gpus:
        assert [gpu.usage.mem_peak_mib for gpu in read.gpus] == [
            g.usage.mem_peak_mib for g in run.gpus
        ]


def test_the_comments_words():
    run = make_run(
        make_gpu((1800, 10, 4096), (1800, 100, 4096), name="NVIDIA A100 80GB PCIe MIG 1g.10gb")
    )
    line = text_comment(run)
    assert line == (
        "gpueff1 util=55.0 mem_mib=4096 of_mib=81920 gpus=1 cov=100 wh=225.0 start=1790000000 "
        "model=nvidia_a100_80gb_pcie_mig_1g.10gb timeline=111111111111aaaaaaaaaaaa"
    )
    assert read_text_comment(run.job, line).figures.gpu_name == run.figures.gpu_name


def test_a_comment_about_another_run_is_not_believed():
    run = make_run()
    later = replace(run.job, start=run.job.start + 500)
    assert read_text_comment(later, text_comment(run)) is None
    assert js1.read_js1_comment(later, js1.js1_comment(run)) is None


@given(st.sampled_from(["", "gpueff1 start=1790000000 ", "JS1:"]), st.text(max_size=60))
def test_any_comment_can_be_read_without_a_number_being_made_up(prefix, text):
    job = make_run().job
    run = read_text_comment(job, prefix + text) or js1.read_js1_comment(job, prefix + text)
    assert run is None or run.figures.util_pct is None


def jobstats_comment(content):
    return "JS1:" + base64.b64encode(gzip.compress(content.encode())).decode()


def test_jobstats_own_comment_is_a_partial_run():
    node = {
        "cpus": 4,
        "gpu_utilization": {"0": 20.0, "3": 40.0},
        "gpu_used_memory": {"0": 1 << 30, "3": 2 << 30},
        "gpu_total_memory": {"0": 80 << 30, "3": 80 << 30},
    }
    comment = jobstats_comment(json.dumps({"gpus": 2, "total_time": 60, "nodes": {"n1": node}}))
    run = js1.read_js1_comment(make_run().job, comment)
    assert (run.source, run.figures.util_pct, run.figures.mem_peak_mib) == (Source.JS1, 30, 2048)
    assert not js1.written_by_gpueff(comment)
    assert js1.written_by_gpueff(js1.js1_comment(make_run()))


def test_a_comment_that_unpacks_past_the_cap_is_ignored():
    node = '{"n1": {"gpu_utilization": {"0": 1}}}'
    bomb = jobstats_comment('{"nodes": ' + node + " " * (8 * js1.MAX_UNPACKED_BYTES) + "}")
    assert len(bomb) < 65535
    assert js1.read_js1_comment(make_run().job, bomb) is None


def test_js1_has_no_place_for_an_unknown_figure():
    assert js1.js1_comment(make_run(make_gpu((3600, None, 100)))) == "JS1:None"
