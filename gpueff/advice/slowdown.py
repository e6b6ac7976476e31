"""How much longer a load would take on other hardware. docs/findings.md gives the error."""

from gpueff.advice.load import Load
from gpueff.inventory.catalog import recognise_device
from gpueff.inventory.hardware import Hardware

_NO_TENSOR_USE = 0.01  # Of the busy time.
_TENSOR_CORES_FROM = 7.0  # A compute capability.
_SLOWEST_TENSOR_CORES = 2  # Times FP32's rate, as on GeForce cards.


def slowdown(own: Hardware, load: Load, target: Hardware) -> float:
    """How many times as long the working phase would take. No speed-up is promised."""
    demand = _demand(own, load)
    # A slice has the same SMs, only fewer, so kernels take no longer until they fill it.
    # Another card's SMs may each be slower.
    is_slice_of_own = target.profile and target.model == own.model
    absorbed = max(demand, load.least_busy_share) if is_slice_of_own else demand
    return 1 + max(0.0, demand * _speed_ratio(own, load, target) - absorbed)


def longest_time_s(own: Hardware, load: Load, target: Hardware) -> float:
    """The run's time there, on the long side, since a job dies at its time limit."""
    full_load_s = min(load.busy_s, _demand(own, load) * load.elapsed_s)
    return load.elapsed_s + full_load_s * (_speed_ratio(own, load, target) - 1)


def _demand(own: Hardware, load: Load) -> float:
    """The share of the GPU that the work took: all of it while busy, unless something tells."""
    if load.sm_share:
        return min(load.busy_share, max(load.sm_share, load.dram_share or 0))
    by_power = _power_share(own, load.power_w)
    return load.busy_share if by_power is None else min(load.busy_share, by_power)


def _power_share(own: Hardware, draw_w: float | None) -> float | None:
    """Power above idle, as a share of what full load adds."""
    share = own.power_share(draw_w)
    if share is None or draw_w is None or own.idle_w is None:
        return None
    # Much work fills an SXM board far below its limit: the same chip does it on a PCIe board's.
    frugal = recognise_device(own.model)
    on_frugal = frugal.power_share(draw_w - own.idle_w + (frugal.idle_w or 0))
    return max(share, on_frugal or 0)


def _speed_ratio(own: Hardware, load: Load, target: Hardware) -> float:
    """How many times as long a kernel that fills the GPU may take."""
    ratios = [
        (own.fp32_tflops or 0) / (target.fp32_tflops or 1),
        (own.bandwidth_gb_s or 0) / (target.bandwidth_gb_s or 1),
    ]
    if load.tensor_share is None or load.tensor_share > _NO_TENSOR_USE * load.busy_share:
        ratios.append(_tensor_tflops(own) / _tensor_tflops(target))
    return max(1.0, *ratios)


def _tensor_tflops(gpu: Hardware) -> float:
    """The rate of matrix products. An inventory may have been published without it."""
    has_cores = (gpu.compute_capability or 0) >= _TENSOR_CORES_FROM
    least = (gpu.fp32_tflops or 1) * (_SLOWEST_TENSOR_CORES if has_cores else 1)
    return gpu.tensor_tflops or recognise_device(gpu.label).tensor_tflops or least
