"""The slowdown estimate: against measurements on MIG slices, and what must hold of any."""

import csv
import json
import os
from dataclasses import replace
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.advice.load import heavier, load_of
from gpueff.advice.slowdown import longest_time_s, slowdown
from gpueff.cli.main import main
from gpueff.inventory.catalog import common_cards, recognise, recognise_device, slices_of
from tests.gpueff.advice.sites import inventory_of
from tests.rigs.builders import make_gpu, make_run

A100 = recognise_device("NVIDIA A100-PCIE-40GB")
A100_SXM = recognise_device("NVIDIA A100-SXM4-40GB")
H100 = recognise_device("NVIDIA H100 80GB HBM3")
SEVENTH = recognise("a100_1g.5gb")
RTX_3090 = recognise("rtx3090")
PROFILES = ("4g.20gb", "3g.20gb", "2g.10gb", "1g.5gb")


def load(util_pct, power_w=None, **activity_pct):
    gpu = replace(make_gpu((1000, util_pct, 2000, power_w)), **activity_pct)
    return load_of(make_run(gpu).gpus[0], 1000)


def log_of(row, with_limit):
    """Twenty minutes of nvidia-smi at a measurement's means."""
    header = "timestamp, name, utilization.gpu [%], memory.used [MiB], memory.total [MiB]"
    lines = [f"{header}, power.draw [W]" + (", power.limit [W]" if with_limit else "")]
    for minute in range(20):
        for second in range(0, 60, 10):
            lines.append(
                f"2026/03/17 10:{minute:02}:{second:02}.000, NVIDIA A100-PCIE-40GB, "
                f"{float(row['util_gpu_pct']):.0f} %, {float(row['memory_used_mib']):.0f} MiB, "
                f"40960 MiB, {row['power_w']} W" + (", 250.00 W" if with_limit else "")
            )
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("with_limit", [True, False])
def test_estimates_are_near_measured_slowdowns(shared_data, tmp_path, capsys, with_limit):
    """The measurements are MISO's (Li et al., SoCC 2022). Its deepspeech2 is too noisy."""
    text = (shared_data / "measurements" / "mig-slowdowns.csv").read_text()
    errors, log = [], tmp_path / "gpu.csv"
    for row in csv.DictReader(text.splitlines()):
        if row["model"] == "deepspeech2":
            continue
        log.write_text(log_of(row, with_limit))
        main(["log", str(log), "--json", "--config", os.devnull])
        (run,) = json.loads(capsys.readouterr().out)["runs"]
        estimated = {each["slice"]: each["slowdown"] for each in run["estimates"]}
        for profile in PROFILES:
            if step_s := row[f"median_step_s_{profile}"]:
                measured = float(step_s) / float(row["median_step_s_7g.40gb"])
                errors.append(estimated[profile] / measured - 1)
    assert len(errors) == 58
    assert median(map(abs, errors)) <= 0.2
    assert sum(error < -0.1 for error in errors) <= 2


def test_without_power_or_activity_every_kernel_is_taken_to_fill_the_gpu():
    assert slowdown(A100, load(10), SEVENTH) == pytest.approx(0.9 + 0.1 * 108 / 14, abs=0.01)


def test_activity_wins_over_power():
    assert slowdown(A100, load(99, 240, sm_pct=5), SEVENTH) == 1
    assert slowdown(A100, load(99, 60, sm_pct=90), SEVENTH) > 6
    assert slowdown(A100, load(99, 60, sm_pct=5, dram_pct=50), SEVENTH) > 3


@pytest.mark.parametrize(("tensor_pct", "expected"), [(None, 4.75), (8, 4.75), (0, 1.75)])
def test_tensor_rates_count_unless_they_are_seen_to_be_unused(tensor_pct, expected):
    estimate = slowdown(H100, load(29, tensor_pct=tensor_pct), RTX_3090)
    assert estimate == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("tensor_tflops", "ratio"), [(None, 312 / 40), (156, 2)])
def test_a_site_may_state_the_tensor_rate_of_an_unknown_model(tensor_tflops, ratio):
    z9 = {"model": "Z9", "compute_capability": 8.6, "fp32_tflops": 20, "bandwidth_gb_s": 1000}
    if tensor_tflops:
        z9["tensor_tflops"] = tensor_tflops
    conf = "NodeName=z1 Gres=gpu:z9:1\nPartitionName=gpu Nodes=z1\n"
    (only,) = inventory_of(conf, site={"gpus": {"z9": z9}}).types
    assert slowdown(A100, load(50), only.hardware) == pytest.approx(0.5 + 0.5 * ratio)


def test_a_generous_power_limit_does_not_make_work_look_light():
    on_sxm = slowdown(A100_SXM, load(90, A100_SXM.idle_w + 150), SEVENTH)
    assert on_sxm == pytest.approx(slowdown(A100, load(90, A100.idle_w + 150), SEVENTH))


def test_a_card_at_a_lowered_limit_is_full():
    capped = replace(A100, power_limit_w=150)
    assert slowdown(capped, load(90, 150), SEVENTH) == slowdown(A100, load(90), SEVENTH)


def test_an_inventory_without_tensor_rates_gives_the_same_estimate():
    for target in (*common_cards(), *slices_of(H100)):
        earlier = replace(target, tensor_tflops=None)
        expected = slowdown(H100, load(20), target)
        assert slowdown(H100, load(20), earlier) == pytest.approx(expected, rel=0.35), target


@given(
    st.sampled_from([A100, A100_SXM, H100, RTX_3090]),
    st.sampled_from([*common_cards(), *slices_of(A100), *slices_of(H100)]),
    st.integers(1, 100),
    st.lists(st.integers(20, 400), min_size=2, max_size=2).map(sorted),
)
def test_more_load_is_never_faster_and_unknown_load_is_the_slowest(own, target, util_pct, watts):
    by_power = [load(util_pct, each) for each in watts]
    by_activity = [load(util_pct, sm_pct=util_pct * each / 400) for each in watts]
    for loads in (by_power, by_activity):
        less, more, unknown = (slowdown(own, each, target) for each in (*loads, load(util_pct)))
        assert 1 <= less <= more + 1e-9 <= unknown + 2e-9
        assert longest_time_s(own, loads[1], target) >= 1000 * more - 1e-6


@given(st.integers(1, 100), st.none() | st.integers(20, 400))
def test_a_slice_with_more_sms_is_never_slower(util_pct, power_w):
    parts = sorted(slices_of(H100), key=lambda part: part.fp32_tflops)
    estimates = [slowdown(H100, load(util_pct, power_w), part) for part in parts]
    assert estimates == sorted(estimates, reverse=True)


@given(st.lists(st.tuples(st.integers(1, 100), st.integers(40, 250)), min_size=2, max_size=2))
def test_an_array_is_as_slow_as_its_slowest_task(tasks):
    loads = [load(*task) for task in tasks]
    slowest = max(slowdown(A100, each, SEVENTH) for each in loads)
    assert slowdown(A100, heavier(*loads), SEVENTH) >= slowest - 1e-9
