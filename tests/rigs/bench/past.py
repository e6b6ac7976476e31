"""`gpueff import` of a million GPU jobs, and the first report on them. JOBS sets another number."""

import os
import time

from tests.rigs import past_slurm
from tests.rigs.bench.figures import Figure
from tests.rigs.bench.timing import time_in_turn

JOBS, GAP_S = int(os.environ.get("JOBS", "1000000")), 30


def measure(bench):
    folder, config = bench.scratch / "past", bench.scratch / "past.toml"
    first_end = int(time.time()) - JOBS * GAP_S
    config.write_text(past_slurm.install(folder, count=JOBS, first_end=first_end, gap_s=GAP_S))
    options = ["-S", f"uts{first_end}", "--dir", folder, "--config", config]
    commands = {name: [bench.gpueff, name, *options] for name in ("import", "report")}
    imported, report = time_in_turn(commands, 1).values()
    if f"Imported {JOBS:,} GPU runs" not in imported.output or f"{JOBS:,}" not in report.output:
        raise RuntimeError(f"They printed something else:\n{imported.output}{report.output}")
    slurm_s = sum(cpu_s for _, cpu_s in past_slurm.calls(folder))
    what = f"`gpueff import` and the first report, {JOBS:,} jobs"
    size_mib = (folder / "gpueff.db").stat().st_size / 2**20
    note = f"without the mock sacct's; the report takes {report.best_s:.1f} s"
    cpu_s = imported.cpu_s + report.cpu_s - slurm_s
    yield Figure(f"{what}: CPU", cpu_s, "s", at_most=600 * JOBS / 1e6, note=note)
    peak_mib, note = max(imported.peak_mib, report.peak_mib), f"on disk: {size_mib:.0f} MiB"
    yield Figure(f"{what}: peak memory", peak_mib, "MiB", at_most=200, note=note)
