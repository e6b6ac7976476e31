import csv
import re

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from gpueff.slurm.gres_text import entries_of, gres_counts, names_gpus, parse_gres, tres_counts

TYPES = st.sampled_from([None, "a100", "3090", "1g.10gb", "nvidia_a100-sxm4-40gb", "A100_80GB"])
ENTRIES = st.tuples(st.sampled_from(["gpu", "shard", "mps", "nic"]), TYPES, st.integers(0, 9999))
FORMS = st.sampled_from(
    [
        "{}:{}",
        "{}:{}(S:0-1)",
        "{}:no_consume:{}",
        "{}:{}(IDX:0,2-3)",
        "{}:{}(0/8,3/8)",
        "{}(CNT:{})",
        "gres:{}:{}",
        "gres/{}:{}",
        "gres/{}={}",
    ]
)


@seed(1)
@given(st.lists(st.tuples(ENTRIES, FORMS), max_size=5))
def test_every_form_gives_back_what_was_written(written):
    text = ",".join(
        form.format(f"{name}:{gpu_type}" if gpu_type else name, count)
        for (name, gpu_type, count), form in written
    )
    found = [(entry.name, entry.type, entry.count) for entry in parse_gres(text)]
    assert found == [entry for entry, _ in written]


@seed(1)
@given(st.lists(st.sampled_from([*":,()=/-[09K ", "gpu", "gres", "IDX:", "CNT:", "(null)"])))
def test_any_text_can_be_read(pieces):
    for entry in parse_gres("".join(pieces)):
        assert min([entry.count, entry.busy_devices, *entry.positions]) >= 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [("gres:gpu", True), ("gres/mps=50", True), ("N/A", False), ("gres/gpumem=1G", False)],
)
def test_which_requests_name_gpus(text, expected):
    assert names_gpus(text) == expected


def test_what_stands_in_parentheses():
    gpu, idle, shard = parse_gres("gpu:t4:3(IDX:0,2-3),gpu:0(IDX:N/A),shard:13(10/16,0/16,3/16)")
    assert (gpu.positions, idle.positions, shard.busy_devices) == ([0, 2, 3], [], 2)


def test_the_counts_of_real_sites(shared_data):
    with open(shared_data / "gres-forms.tsv", encoding="utf-8") as stream:
        forms = list(csv.DictReader(stream, delimiter="\t"))
    forms = [form for form in forms if form["kind"] not in ("gres.conf", "features")]
    assert len(forms) == 34
    for form in forms:
        text, gpus = form["string"], re.split(r"[;(:]| on | of ", form["count"])[0]
        is_tres = "TRES" in form["kind"]
        count = (tres_counts(text)[0] or 0) if is_tres else sum(gres_counts(text).values())
        assert count == sum(map(int, re.findall(r"\d+", gpus))), text
        if shares := re.search(r"(\d+) (shards|MPS)", form["count"]):
            assert entries_of(text, "shard", "mps")[0].count == int(shares[1]), text
