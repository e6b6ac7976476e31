"""Slurm's peaks in the report, the list, JSON and CSV."""

import csv
import json

from gpueff.model.job import Job
from gpueff.model.peaks import Peaks
from gpueff.model.run import Run
from gpueff.reports.job.parts import figure_lines
from gpueff.reports.job.peaks import peak_cells, peak_figures, peak_note
from tests.rigs.builders import make_run


def peak_lines(runs):
    return figure_lines(peak_figures(runs))


def unrecorded(peaks, gpus=1):
    return Run(Job("lab", "41", 41, start=1000, end=5000, gpu_count=gpus, peaks=peaks))


def test_an_unrecorded_job_shows_bounds_and_no_efficiency(host):
    run, usage = make_run(), f"gres/gpumem={3 << 30},gres/gpuutil=12"
    host.add(run, archived=False, AllocTRES="gres/gpu=1", ElapsedRaw=3600)
    batch = {"JobID": "41.batch", "JobIDRaw": "41.batch", "ElapsedRaw": 3600}
    host.add(run, archived=False, TRESUsageInTot=usage, TRESUsageInMax=usage, **batch)
    report = host.gpueff("41").stdout
    assert "GPU Busy:       never seen above 12%\nGPU Memory:     at least 3.0 GiB\n" in report
    assert "GPU Efficiency" not in report
    (entry,) = json.loads(host.gpueff("41", "--json").stdout)["runs"]
    assert (entry["source"], entry["util_ceiling_pct"]) == ("slurm", 12)
    assert entry["util_pct"] is entry["mem_peak_mib"] is entry["wasted_gpu_hours"] is None
    assert entry["findings"] == []
    (row,) = csv.DictReader(host.gpueff("41", "--csv").stdout.splitlines())
    assert (row["mem_floor_mib"], row["mem_peak_mib"]) == ("3072", "")
    assert "<=12%  >=3.0G  peaks only" in host.gpueff("-a").stdout


def test_a_floor_is_rounded_down_and_a_full_peak_tells_nothing():
    peaks = Peaks(100, 4090)
    busy, held = peak_lines([unrecorded(peaks, gpus=2)])
    assert "unknown" in busy
    assert held.endswith("at least 3.9 GiB, on all its GPUs together")
    assert peak_cells(peaks) == ["-", ">=3.9G"]


def test_an_array_has_a_ceiling_only_if_every_task_has_one():
    tasks = [unrecorded(Peaks(5, 100)), unrecorded(Peaks(20, 50))]
    assert peak_lines(tasks)[0].endswith("never seen above 20%")
    assert peak_lines([*tasks, unrecorded(None)])[0].endswith("unknown")


def test_a_record_hides_the_peaks():
    run = make_run(peaks=Peaks(12, 3072))
    assert (peak_lines([run]), peak_note([run])) == ([], "")
