"""A run's figures in words, with seff's labels for efficiency."""

from collections import Counter
from collections.abc import Iterable, Sequence

from gpueff.base import units
from gpueff.base.layout import WIDTH, shortened, sparkline, table
from gpueff.inventory.catalog import short_label
from gpueff.inventory.prices import RunCost, co2_text, money_text
from gpueff.model.figures import COARSE_BUCKETS, coarse_timeline, time_range
from gpueff.model.held_gpu import HeldGpu
from gpueff.model.job import Job
from gpueff.model.run import Run
from gpueff.model.wall_time import gpu_wall_s, wall_s
from gpueff.reports.job.parts import Figure

MAX_GPU_LINES = 8
_FULL_COVERAGE_PCT = 95
_START_S = 3
_SPARKLINE_COLUMN = 40
_ACTIVITIES = {"sm_pct": "SM", "tensor_pct": "tensor cores", "dram_pct": "DRAM"}


def gpu_label(name: str | None) -> str:
    return shortened(short_label(name), 32) if name else "GPU"


def gpus_in_words(run: Run) -> str:
    """As in "an A100 80GB", "4 H100 GPUs" or "2 GPUs"."""
    count, label = run.figures.gpu_count or 1, gpu_label(run.figures.gpu_name)
    if count > 1:
        return f"{count:,} GPUs" if label == "GPU" else f"{count:,} {label} GPUs"
    return units.with_article(label)


def efficiency_figures(run: Run) -> list[Figure]:
    figures = run.figures
    if figures.util_pct is None:
        return [Figure("GPU Efficiency", not_measured(figures.not_measured))]
    part_s = measured_s(gpu_wall_s(run), figures.coverage_pct, wall_s(run))
    text = efficiency(figures.util_pct, part_s)
    return [Figure("GPU Efficiency", text, sparkline(run.timeline))]


def _has_gaps(coverage_pct: float | None, run_s: float) -> bool:
    """Whether readings are missing. A recorder's start is no gap, unless it is most of the run."""
    if coverage_pct is None or coverage_pct >= _FULL_COVERAGE_PCT:
        return False
    return coverage_pct < 50 or run_s * (1 - coverage_pct / 100) > _START_S


def has_gaps(run: Run) -> bool:
    return _has_gaps(run.figures.coverage_pct, wall_s(run))


def measured_s(gpu_s: float, coverage_pct: float | None, run_s: float) -> float | None:
    """The GPU time with readings, where some are missing; otherwise None."""
    return gpu_s * coverage_pct / 100 if coverage_pct and _has_gaps(coverage_pct, run_s) else None


def efficiency(util_pct: float, part_s: float | None) -> str:
    part = "" if part_s is None else f" of the {units.clock_time(part_s)} measured"
    return f"{util_pct:.1f}%{part}"


def not_measured(reason: str | None) -> str:
    return f"not measured: {reason}" if reason else "not measured"


def memory_figures(run: Run) -> list[Figure]:
    peak_mib, total_mib = run.figures.mem_peak_mib, run.figures.mem_total_mib
    if peak_mib is None:
        return [Figure("GPU Memory", not_measured(_why_unmeasured(run, "memory")))]
    picture = ""
    if total_mib and any(gpu.usage.timeline.mem_mib for gpu in run.gpus):
        span = time_range(run.job, run.records)
        picture = sparkline(coarse_timeline(run.gpus, *span, "mem_mib"), total_mib)
    return [Figure("GPU Memory", share_of_memory(peak_mib, total_mib), picture)]


def _why_unmeasured(run: Run, counter: str) -> str | None:
    reasons = (gpu.record.unmeasured.get(counter) for gpu in run.gpus)
    return next(filter(None, reasons), None)


def share_of_memory(used_mib: float, total_mib: float | None) -> str:
    if not total_mib:
        return units.memory(used_mib)
    return f"{units.memory(used_mib)} of {units.memory(total_mib)}"


def activity_figures(run: Run) -> list[Figure]:
    parts = []
    for field, word in _ACTIVITIES.items():
        if (pct := mean(device_figure(gpu, field) for gpu in run.gpus)) is not None:
            parts.append(f"{word} {units.percent(pct)}")
    return [Figure("GPU Activity", ", ".join(parts))] if parts else []


def device_figure(gpu: HeldGpu, field: str) -> float | None:
    """A figure that only the whole device reports; None where other jobs used it too."""
    value: float | None = getattr(gpu.record, field)
    return value if gpu.usage is gpu.record.usage else None


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def host_figures(job: Job) -> list[Figure]:
    if not job.cpus:
        return []
    if job.end is None:  # Slurm accounts for a step only once it has ended.
        return [Figure("CPU Efficiency", "not measured until the job ends")]
    cpu = ram = "not measured"
    if job.cpu_efficiency_pct is not None:
        cpu = f"{units.percent(job.cpu_efficiency_pct)} of {units.counted(job.cpus, 'CPU')}"
    if job.ram_efficiency_pct is not None and job.ram_mib:
        ram = share_of_memory(job.ram_used_mib or 0, job.ram_mib)
    return cpu_and_ram_figures(cpu, ram)


def cpu_and_ram_figures(cpu: str, ram: str) -> list[Figure]:
    return [Figure("CPU Efficiency", cpu, beside=("RAM", ram))]


def gpu_names(run: Run) -> list[str]:
    """Each GPU by node and number."""
    return [
        f"GPU {number}" if _is_anonymous(gpu) else f"{shortened(gpu.node, 16)} GPU {number}".strip()
        for gpu, number in zip(run.gpus, gpu_numbers(run), strict=True)
    ]


def gpu_numbers(run: Run) -> list[str]:
    """The number that nvidia-smi gives each GPU's card outside a job; 1.2 is its second slice."""
    cards = []
    for place, gpu in enumerate(run.gpus):
        number = str(place if gpu.device.index is None else gpu.device.index)
        if _is_anonymous(gpu):
            number = f"{place + 1} of {len(run.gpus)}"
        cards.append((gpu.node, number))
    numbers, totals, so_far = [], Counter(cards), Counter[tuple[str, str]]()
    for card in cards:
        so_far[card] += 1
        numbers.append(card[1] if totals[card] == 1 else f"{card[1]}.{so_far[card]}")
    return numbers


def _is_anonymous(gpu: HeldGpu) -> bool:
    """Whether a comment tells neither its node nor its card."""
    return gpu.device.index is None and gpu.source.is_comment


def per_gpu_lines(run: Run) -> list[str]:
    """A line for each GPU; of too many, for the least and the most busy."""
    if len(run.gpus) < 2:
        return []
    named = list(zip(gpu_names(run), run.gpus, strict=True))
    if len(named) <= MAX_GPU_LINES:
        return _gpu_table(run, named)
    named.sort(key=lambda each: -1 if each[1].usage.util_pct is None else each[1].usage.util_pct)
    low = MAX_GPU_LINES // 2
    high = MAX_GPU_LINES - low - 1  # One line counts the rest.
    lines = _gpu_table(run, named[:low] + named[-high:])
    lines.insert(low, f"  ... {len(named) - low - high:,} more between these; --explain has all")
    return lines


def _gpu_table(run: Run, named: Sequence[tuple[str, HeldGpu]]) -> list[str]:
    mixed = run.figures.gpu_name is None
    rows = []
    for name, gpu in named:
        model, util_pct, peak_mib = gpu.device.name, gpu.usage.util_pct, gpu.usage.mem_peak_mib
        label = f"{name} ({shortened(gpu_label(model), 18)})" if mixed and model else name
        busy = "not measured" if util_pct is None else f"{util_pct:.1f}% busy"
        rows.append((label, busy, "-" if peak_mib is None else units.memory(peak_mib)))
    span = time_range(run.job, run.records)
    lines = [f"{line} ".ljust(_SPARKLINE_COLUMN) for line in table(rows, "<>>", "  ")]
    buckets = min(COARSE_BUCKETS, WIDTH - len(lines[0]))
    for row, (_, gpu) in enumerate(named):
        if gpu.usage.timeline.util_pct and buckets > 3:
            lines[row] += sparkline(coarse_timeline([gpu], *span, buckets=buckets))
    return [line.rstrip() for line in lines]


def energy_figures(run: Run, cost: RunCost) -> list[Figure]:
    if run.figures.energy_wh is None:
        shared = "the GPU is shared" if any(gpu.shared for gpu in run.gpus) else None
        text = not_measured(_why_unmeasured(run, "power") or shared)
    else:
        text = units.energy(run.figures.energy_wh)
        if (power_w := mean(gpu.usage.power_mean_w for gpu in run.gpus)) is not None:
            limit_w = mean(gpu.device.power_limit_w for gpu in run.gpus)
            limit = f" of {limit_w:.0f} W" if limit_w else ""
            each = " for each GPU" if len(run.gpus) > 1 else ""
            text += f", on average {power_w:.0f} W{limit}{each}"
    return [Figure("GPU Energy", text), *cost_figures(cost)]


def cost_figures(cost: RunCost) -> list[Figure]:
    co2 = None if cost.co2_kg is None else co2_text(cost.co2_kg)
    if cost.money is None:
        return [Figure("CO2", co2)] if co2 else []
    money = money_text(cost.money, cost.currency)
    return [Figure("Cost", f"{money}, and {co2} of CO2" if co2 else money)]
