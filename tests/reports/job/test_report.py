import io
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpueff.advice.findings import Verdict
from gpueff.base import units
from gpueff.base.layout import as_ascii, for_stream, sparkline
from gpueff.model.record import NodeRecord, Usage
from gpueff.model.run import Run
from gpueff.model.source import Source
from gpueff.model.wall_time import gpu_wall_s
from gpueff.query.judged import Judged
from gpueff.reports.job.guidance import worded
from gpueff.reports.job.report import job_report
from tests.reports.job import samples
from tests.reports.job.samples import SLICE_OPTION, screen, settings_with, words
from tests.rigs.builders import START, make_gpu, make_run


def test_the_verdict_comes_first_then_the_figures_then_lines_to_paste():
    lines = screen(make_run()).splitlines()
    assert lines[:9] == [
        "Job ID: 41 (train)  User: alice  State: COMPLETED  Wall-clock time: 06:00:00",
        "",
        "The A100 80GB was busy 10% of the time, and held at most 4.0 GiB.",
        "",
        "GPU Efficiency: 10.0%                   " + "▂" * 24,
        "GPU Memory:     4.0 GiB of 80.0 GiB     " + "▁" * 24,
        "GPU Energy:     0.54 kWh, on average 90 W of 400 W",
        "CPU Efficiency: 25% of 4 CPUs           RAM: 6.1 GiB of 32.0 GiB",
        "",
    ]
    assert f"#SBATCH {SLICE_OPTION}" in lines
    assert len(lines) <= 24


@pytest.mark.parametrize("runs", samples.every_kind())
def test_every_screen_fits_80_columns_and_holds_only_printable_text(runs):
    text = screen(*runs, cost={"gpu_hour": 2.0, "co2_g_per_kwh": 300.0})
    for line in text.splitlines():
        assert len(line) <= 80
        assert line.isprintable()
    assert "None" not in text
    assert text.count("\nJob ID") == 0


def test_advice_does_not_repeat_the_figures_above_it():
    assert words(screen(make_run())).count("4.0 GiB") == 2  # The verdict and its line.
    assert "during the work" not in screen(make_run())
    assert "10%" in worded(samples.group_of(make_run()).members[0].verdict)[0].text
    assert "in 60 minutes" not in words(screen(make_run(make_gpu((3600, 0, 0)))))
    assert words(screen(make_run(samples.a100_slice()))).count("the driver gives none") == 1


def test_use_while_working_is_given_where_it_differs_from_the_mean():
    run = make_run(make_gpu((800, 0, 0), (1600, 12, 4096)))
    assert "The GPU was busy 12% of the time during the work. A smaller" in words(screen(run))


def test_a_session_gets_options_and_no_script_lines():
    text = screen(make_run(batch=False))
    assert "#SBATCH" not in text
    assert SLICE_OPTION in text.splitlines()[-1]


def test_a_busy_job_gets_no_advice():
    assert "\n\nNo problem found." in screen(make_run(make_gpu((3600, 95, 70000))))


def test_a_link_in_a_finding_is_never_broken():
    link = "https://example.org/" + "gpu-tips-" * 10
    verdict = (
        samples.group_of(make_run(), advice={"notes": {"too-large": {"link": link}}})
        .members[0]
        .verdict
    )
    assert link in job_report(Judged(make_run(), verdict), settings_with()).splitlines()


def test_unknown_utilization_is_not_measured_with_its_reason_and_never_zero():
    text = screen(make_run(samples.a100_slice()))
    assert "GPU Efficiency: not measured: the driver gives none for this slice" in text
    assert "2.9 GiB of 9.5 GiB" in text
    assert " 0%" not in text
    assert "No problem" not in text


def test_unknown_memory_is_not_measured_beside_utilization():
    gpu = make_gpu((3600, 50, None))
    gpu.unmeasured = {"memory": "not supported"}
    text = screen(make_run(gpu))
    assert "The A100 80GB was busy 50% of the time." in text
    assert "GPU Memory:     not measured: not supported" in text


def test_a_node_without_gpus_on_record_says_why():
    record = NodeRecord("lab", 41, "n1", 2001, START, 21600, problem="NVML did not answer")
    assert "not measured: NVML did not answer" in screen(Run(make_run().job, [record]))


def test_activity_shows_only_where_measured():
    assert "GPU Activity:   SM 40%, tensor cores 12%, DRAM 20%" in screen(
        make_run(samples.hopper())
    )
    assert "GPU Activity" not in screen(make_run())


def test_a_shared_gpu_shows_nothing_of_the_neighbours():
    gpu = samples.hopper()
    gpu.own = make_gpu((3600, 5, 1000, None)).usage
    text = words(screen(make_run(gpu, gpu_shares=1, gpu_count=None)))
    assert "GPU Efficiency: 5.0%" in text
    assert "only this job's own processes count" in text
    assert "GPU Energy: not measured: the GPU is shared" in text
    assert "SM" not in text


def test_money_and_co2_show_where_the_site_sets_them():
    both = {"gpu_hour": 2.0, "currency": "EUR", "co2_g_per_kwh": 300.0}
    assert "Cost: 12.00 EUR, and 162 g of CO2" in words(screen(make_run(), cost=both))
    assert "CO2: 162 g" in words(screen(make_run(), cost={"co2_g_per_kwh": 300.0}))


def test_several_gpus_get_a_line_each():
    text = words(screen(make_run(make_gpu((3600, 80, 2048), index=3), make_gpu((3600, 0, 0)))))
    assert "The 2 A100 80GB GPUs were busy 40% of the time, and each held at most 2.0 GiB." in text
    assert "n1 GPU 3 80.0% busy 2.0 GiB" in text
    assert "n1 GPU 1 0.0% busy 0 MiB" in text


def test_of_many_gpus_the_idlest_and_the_busiest_show():
    gpus = [make_gpu((3600, (7 * i) % 64, 100), index=i) for i in range(64)]
    lines = [line for line in screen(make_run(*gpus)).splitlines() if line.startswith("  ")]
    shown = [float(line.split()[3][:-1]) for line in lines if " busy " in line]
    assert shown == [0, 1, 2, 3, 61, 62, 63]
    assert "57 more" in lines[4]


def test_gaps_and_missing_nodes_are_stated_and_not_counted():
    gpu = make_gpu((1200, 50, 100), (1200, None, None), (1200, 90, 100))
    text = words(screen(make_run(gpu, nodes=["n1", "n2"], gpu_count=2)))
    assert "70.0% of the 00:40:00 measured" in text
    assert "busy 70% of the measured time" in text
    assert "Readings cover only 33%" in text
    assert "No record has come from n2." in text
    assert "······" in text


def test_a_running_job_has_figures_up_to_its_last_record():
    run = make_run(end=None, state="RUNNING")
    run.job.elapsed_s += 240
    text = words(screen(run))
    assert "So far the A100 80GB was busy 10% of the time," in text
    assert "GPU Efficiency: 10.0% ▂" in text
    assert gpu_wall_s(run) == 21600
    assert "CPU Efficiency: not measured until the job ends" in text


def test_a_run_from_the_comment_is_marked_partial_and_draws_no_false_gaps():
    run = samples.from_comment(make_run(samples.hopper(), samples.hopper()))
    text = screen(run)
    assert "partial record" in text
    assert "GPU Efficiency: 60.0%  " in text
    assert gpu_wall_s(run) == 7200
    assert "·" not in text


def test_a_voided_run_is_marked():
    text = job_report(Judged(make_run(), Verdict(), "bad\x1b driver"), settings_with())
    assert "left this run out of mail and waste figures: bad\\x1b driver." in words(text)


@pytest.mark.parametrize(
    ("run", "sentence"),
    [
        (samples.queued(), "Job 5 is pending"),
        (samples.queued(state="CANCELLED", end=START), "Job 5 never ran"),
        (samples.unrecorded(gpu_count=None, gpus_requested=None), "Job 41 had no GPUs"),
        (samples.unrecorded(start=1_600_000_000), "may have run before gpueff was installed"),
        (samples.unrecorded(end=None, state="RUNNING"), "no figures have arrived yet"),
        (samples.unrecorded(partition="old"), "does not record partition old"),
        (
            samples.unrecorded(gpu_count=None, gpus_requested=None, partition="whole", end=None),
            "no figures have arrived yet",
        ),
    ],
)
def test_a_job_without_figures_gets_a_plain_sentence(run, sentence):
    recorder = {"partitions": ["gpu", "whole"], "whole_node_partitions": ["whole"]}
    text = words(screen(run, recorder=recorder))
    assert sentence in text
    assert "GPU Efficiency" not in text


def test_a_job_that_has_just_ended_is_not_said_to_predate_gpueff():
    assert "Try again" in words(screen(samples.unrecorded(end=int(time.time()))))


def test_a_requeued_job_shows_each_run_and_the_hours_of_all():
    runs = [
        make_run(make_gpu((minutes * 60, 50, 100)), start=START + 9000 * number)
        for number, minutes in enumerate((60, 70, 20))
    ]
    text = screen(*runs)
    assert [line[:10] for line in text.splitlines() if line.startswith("Run ")] == [
        "Run 1 of 3",
        "Run 2 of 3",
        "Run 3 of 3",
    ]
    assert text.endswith("2.50 GPU-hours.")


def test_a_heterogeneous_job_shows_each_component():
    cpu_part = samples.unrecorded(job_id="41+1", job_id_raw=42, gpu_count=None, gpus_requested=None)
    text = screen(make_run(job_id="41+0"), cpu_part)
    assert "Job ID: 41+0" in text
    assert "Job 41+1 had no GPUs" in text
    assert "Run 1" not in text


def test_a_run_outside_slurm_has_no_job_id():
    text = screen(replace(make_run(job_id_raw=0, name="gpu.csv", cpus=None), source=Source.LOG))
    assert text.startswith("Name: gpu.csv")
    assert "The A100 80GB was busy 10%" in text
    assert "CPU" not in text.partition("GPU Energy")[2].splitlines()[1]


def test_a_gpu_whose_readings_cannot_be_trusted_shows_none():
    gpu = samples.hopper()
    gpu.foreign_attached_s = 3000
    run = make_run(gpu)
    assert run.gpus[0].usage == Usage()
    text = words(screen(run))
    assert "not measured: another job's processes ran on this GPU" in text
    assert "SM" not in text


def test_sparklines_have_an_ascii_form():
    bars = sparkline([0, 10, 50, None, 100, 130])
    assert bars == "▁▂▅·██"
    assert as_ascii(bars + " é") == "_.=?## \\xe9"
    assert for_stream(bars, io.TextIOWrapper(io.BytesIO(), "latin-1")) == "_.=?##"


@given(st.floats(0.001, 99.94))
def test_rounding_never_claims_none_or_all(pct):
    assert units.percent(pct) not in ("0%", "0.0%", "100%", "100.0%")


@given(st.text(max_size=300))
def test_no_job_name_can_add_a_line_or_an_escape(name):
    plain = screen(samples.queued(name="x"))
    lines = screen(samples.queued(name=name)).split("\n")
    assert all(line.isprintable() and len(line) <= 80 for line in lines)
    assert len(lines) <= len(plain.split("\n")) + 1


def test_the_second_that_a_recorder_takes_to_start_is_no_gap():
    text = screen(make_run(make_gpu((1, None, None), (7, 50, 100))))
    assert "GPU Efficiency: 50.0%  " in text
    assert "Readings cover only" not in text
