import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.slurm.gres import node_gres
from gpueff.slurm.values import count_hosts, expand_hosts, fold_hosts


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("r[9,2,5]", "r9 r2 r5"),
        ("b,a[2-3] c,,a2", "b a2 a3 c a2"),
        ("g[08-10,098-100,7]", "g08 g09 g10 g098 g099 g100 g7"),
        ("g[9-011]", "g9 g10 g11"),
        ("r[1-2]n[3-4]-ib", "r1n3-ib r1n4-ib r2n3-ib r2n4-ib"),
        ("n1[0-1]", "n10 n11"),
        *((bad, "") for bad in ("g[1-3", "g[3-1]", "g[]", "a,g[1,]", "g[1-9/2]", "g[[1]]", "")),
    ],
)
def test_a_list_keeps_its_order_and_padding(text, hosts):
    assert expand_hosts(text) == hosts.split()


def test_a_range_may_outgrow_its_padding():
    lines = [{"nodename": "gpu[01-120]", "gres": "gpu:2"}]
    files = [{"nodename": "gpu[01-120]", "name": "gpu", "file": "/dev/nvidia[1,0]"}]
    for node in ("gpu01", "gpu99", "gpu120"):
        units = node_gres(lines, files, node).units
        assert [unit.files for unit in units] == [["/dev/nvidia1"], ["/dev/nvidia0"]]
    assert not node_gres(lines, files, "gpu001").units


def test_a_huge_list_is_counted_but_not_expanded():
    text = "n" + "[0-9]" * 30
    assert (count_hosts(text), expand_hosts(text)) == (10**30, [])


def test_folding():
    assert fold_hosts(["x", *expand_hosts("g[07,01-04],h9")]) == "g[01-04,07],h9,x"
    assert fold_hosts(expand_hosts("gpu[01-120]")) == "gpu[01-120]"


@given(st.sets(st.text("ab019", min_size=1, max_size=4)))
def test_a_folded_list_expands_to_the_same_hosts(hosts):
    assert sorted(expand_hosts(fold_hosts(hosts))) == sorted(hosts)


@given(st.text("g[]-, 019", max_size=14))
def test_any_text_is_counted_as_it_expands(text):
    if count_hosts(text) < 10_000:
        assert len(expand_hosts(text)) == count_hosts(text)
