import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.inventory.catalog import (
    recognise,
    recognise_device,
    short_label,
    slices_of,
    slices_per_card,
)
from gpueff.slurm.gres_text import gres_counts
from gpueff.slurm.nodes import names


@pytest.mark.parametrize(
    ("gres", "features", "label", "mem_mib", "source"),
    [
        ("A100_80GB", "", "A100 80GB", 81920, "catalog"),
        ("a100-40g", "", "A100 40GB", 40960, "catalog"),
        ("a100_80", "", "A100 80GB", 81920, "catalog"),
        ("NVIDIAA100SXM4-80GB", "", "A100 80GB", 81920, "catalog"),
        ("a100_pcie", "", "A100", None, None),
        ("a100", "", "A100", None, None),
        ("a100l", "", "A100", None, None),
        ("a100", "512gb,ib100g,GPU_MEM:40GB", "A100 40GB", 40960, "catalog"),
        ("a100_80gb", "40gb", "A100 80GB", 81920, "catalog"),
        ("teslav100", "gpu32gb", "V100 32GB", 32768, "catalog"),
        ("Tesla_V100S-PCIE-32GB", "", "V100S", 32768, "nominal"),
        ("a10", "", "A10", 23028, "catalog"),
        ("a10g", "", "A10G", 24576, "nominal"),
        ("a400", "", "GPU", None, None),
        ("l4", "", "L4", 23034, "catalog"),
        ("l40", "", "L40", 49152, "nominal"),
        ("L40S", "", "L40S", 46068, "catalog"),
        ("t4", "a100", "T4", 15360, "catalog"),
        ("h100", "", "H100", 81559, "catalog"),
        ("h100nvl", "", "H100 94GB", 95830, "catalog"),
        ("nvidia_gh200_480gb", "", "GH200 96GB", 97871, "catalog"),
        ("gb200", "", "GB200", 189471, "catalog"),
        ("nvidia_b300_sxm6_ac", "", "B300", 275040, "catalog"),
        ("NVlink_A800_80GB", "", "A800 80GB", 81920, "nominal"),
        ("h800", "", "H800", 81920, "nominal"),
        ("h20", "", "H20", None, None),
        ("nvidia_h20", "96gb", "H20 96GB", 98304, "nominal"),
        ("l20", "", "L20", 49152, "nominal"),
        ("nvidia_titan_rtx", "", "TITAN RTX", 24576, "nominal"),
        ("titanxp", "", "TITAN Xp", 12288, "nominal"),
        ("titan-v", "", "TITAN V", 12288, "nominal"),
        ("geforce_gtx_titan_x", "", "TITAN X", 12288, "nominal"),
        ("a5500", "", "RTX A5500", 24576, "nominal"),
        ("amd_instinct_mi250x", "", "MI250X", None, None),
        ("mi300a", "", "MI300A", None, None),
        ("rtx_pro_6000_blackwell", "", "RTX PRO 6000", 97887, "catalog"),
        ("rtx6000", "", "GPU", None, None),
        ("gtx1080", "", "GPU", None, None),
        ("p100_12gb", "", "P100", 12288, "nominal"),
        ("future_z9_64gb", "", "GPU", 65536, "nominal"),
        ("ampere", "x86_64,48gb", "GPU", 49152, "nominal"),
        ("ampere", "x86_64,256gb", "GPU", None, None),
        (None, "a100,a100_40g", "A100 40GB", 40960, "catalog"),
        (None, "a100,v100", "GPU", None, None),
        (None, "E5-2690,gold6248,EPYC-7742", "GPU", None, None),
        ("1g.10gb", "", "MIG 1g.10gb slice", 9728, "catalog"),
        ("1g.5gb", "", "A100 40GB 1g.5gb slice", 4864, "catalog"),
        ("A100_1G_10GB", "80gb", "A100 80GB 1g.10gb slice", 9728, "catalog"),
        ("nvidia_h200_1g.18gb", "", "H200 1g.18gb slice", 16384, "catalog"),
        ("a100_80gb_1g.10gb+me", "", "A100 80GB 1g.10gb slice", 9728, "catalog"),
        ("b200_3g.90gb", "", "B200 3g.90gb slice", 92160, "nominal"),
    ],
)
def test_names_and_features(gres, features, label, mem_mib, source):
    found = recognise(gres, names(features))
    assert (found.label, found.mem_mib, found.mem_source) == (label, mem_mib, source)


@pytest.mark.parametrize(
    ("name", "mem_mib", "label"),
    [
        ("NVIDIA A100-SXM4-80GB", 81920, "A100 80GB"),
        ("NVIDIA A100-PCIE-40GB", None, "A100 40GB"),
        ("NVIDIA A100 80GB PCIe MIG 3g.40gb", 40192, "A100 80GB 3g.40gb slice"),
        ("NVIDIA H100", 95830, "H100 94GB"),
        ("NVIDIA GH200 120GB", 97871, "GH200 96GB"),
        ("NVIDIA Tesla K80", 11441, "K80"),
        ("NVIDIA GeForce RTX 4090", 49140, "RTX 4090"),
        ("NVIDIA GeForce RTX 5070", 12227, "RTX 5070"),
        (None, 20475, "GPU"),
    ],
)
def test_nvml_names_keep_their_measured_memory(name, mem_mib, label):
    assert short_label(name, mem_mib) == label
    assert mem_mib in (None, recognise_device(name, mem_mib).mem_mib)


def test_a_board_has_its_own_speed_and_a_plain_name_the_least():
    speeds = [recognise(name).fp32_tflops for name in ("h100_80gb_hbm3", "h100_pcie", "h100")]
    assert speeds == [67, 51.2, 51.2]


def test_what_is_unknown_has_no_size_to_be_advised_by():
    assert [recognise(name).size for name in ("a100", "mi210", "z9_64gb", "tesla")] == [None] * 4


def test_slices_of_a_card():
    parts = slices_of(recognise_device("NVIDIA A100-SXM4-80GB", 81920))
    assert {part.profile: slices_per_card(part) for part in parts} == {
        "1g.10gb": 7,
        "1g.20gb": 4,
        "2g.20gb": 3,
        "3g.40gb": 2,
        "4g.40gb": 1,
        "7g.80gb": 1,
    }
    assert slices_of(recognise("t4")) == ()


@given(
    st.sampled_from([("a100", "80gb"), ("v100", "16gb"), ("h100", "nvl"), ("rtx", "3090")]),
    st.sampled_from(["", "nvidia", "tesla", "gpu"]),
    st.sampled_from("_- "),
    st.sampled_from([str.lower, str.upper, str.title]),
)
def test_spelling_does_not_matter(words, vendor, separator, case):
    assert recognise(case(separator.join((vendor, *words)))) == recognise("_".join(words))


@given(st.text("aghlb0124 _.x-", max_size=30) | st.text(max_size=30), st.lists(st.text(max_size=9)))
def test_any_text_can_be_read(name, features):
    found = recognise(name, features)
    assert (found.mem_mib is None) == (found.mem_source is None)


def test_the_forms_of_real_sites(shared_data):
    with open(shared_data / "gres-forms.tsv", encoding="utf-8") as stream:
        forms = list(csv.DictReader(stream, delimiter="\t"))
    assert len(forms) == 38
    for form in forms:
        text, features = form["string"], names(form["features"])
        types = re.findall(r"(?:Type=|gres/gpu:)([\w.]+)", text)
        types = types or list(gres_counts(text.replace(":0(", ":1("))) or [None]
        found = [recognise(gres, features) for gres in types]
        expected = form["model"]
        if expected.startswith(("unknown", "none", "Ampere")):
            assert found[0].model is None, text
        else:
            assert all(re.search(rf"\b{each.model}\b", expected) for each in found), text
        sizes = form["memory_gb_per_unit"].split(";")
        for each, size_gb in zip(found, sizes, strict=False):
            if size_gb.isdigit():
                assert 0.88 <= each.mem_mib / 1024 / int(size_gb) <= 1, text


@pytest.mark.parametrize(
    ("name", "features", "label", "mem_mib", "fp32_tflops"),
    [
        ("nvidia_a100_80gb_pcie_3g.39gb", [], "A100 80GB 3g.40gb slice", 40192, 7.583),
        ("nvidia_h200_1g.33gb", [], "H200 1g.35gb slice", 33024, 11.818),
        ("a100_10gb", [], "A100 10GB slice", 9728, 2.528),
        ("a100_3g", ["80gb"], "A100 slice", None, None),
        ("h100mig", [], "H100 slice", None, None),
        (None, ["a100", "80gb", "mig"], "A100 slice", None, None),
        (None, ["a100", "80gb", "nomig"], "A100 80GB", 81920, 19.5),
        ("a100", ["80gb", "mig"], "A100 80GB", 81920, 19.5),
    ],
)
def test_a_slice_is_not_taken_for_a_whole_card(name, features, label, mem_mib, fp32_tflops):
    found = recognise(name, features)
    assert (found.label, found.mem_mib, found.fp32_tflops) == (label, mem_mib, fp32_tflops)
