"""SM, tensor and DRAM activity through GPM, which Hopper and later have. Slices have no other."""

from typing import Any

import pynvml

from gpueff.slurm_hooks.devices.counters import Counters, optional
from gpueff.slurm_hooks.devices.readings import Activity

_METRIC_IDS = (1, 2, 5, 10)  # Any work, SMs, tensor cores, DRAM: the order of Activity.
_DECODER_IDS = (*range(30, 38), *range(40, 48))  # Video and JPEG, which a slice reports only here.


class Gpm:
    def __init__(self, counters: Counters, card: Any, instance_id: int | None) -> None:
        self._counters = counters
        support = optional(pynvml.nvmlGpmQueryDeviceSupport, card)
        wanted = 2 if support and support.isSupportedDevice else 0
        self._samples = [optional(pynvml.nvmlGpmSampleAlloc) for _ in range(wanted)]
        self.supported = bool(self._samples) and all(self._samples)
        self._take = (
            (pynvml.nvmlGpmSampleGet, card)
            if instance_id is None
            else (pynvml.nvmlGpmMigSampleGet, card, instance_id)
        )
        self._metric_ids = _METRIC_IDS if instance_id is None else _METRIC_IDS + _DECODER_IDS
        self._has_earlier = False

    def activity(self) -> Activity | None:
        if not self.supported:
            return None
        self._samples.reverse()
        had_earlier = self._has_earlier
        self._has_earlier = bool(self._counters.ask("activity", *self._take, self._samples[1]))
        if not (had_earlier and self._has_earlier):
            return None
        request = pynvml.c_nvmlGpmMetricsGet_t()
        request.version = pynvml.NVML_GPM_METRICS_GET_VERSION
        request.numMetrics = len(self._metric_ids)
        request.sample1, request.sample2 = self._samples
        metrics = request.metrics[: len(self._metric_ids)]
        for metric, metric_id in zip(metrics, self._metric_ids, strict=True):
            metric.metricId = metric_id
        if not self._counters.ask("activity", pynvml.nvmlGpmMetricsGet, request):
            return None
        any_work, sm, tensor, dram, *decoders = map(_percent, metrics)
        video = max((pct for pct in decoders if pct is not None), default=None)
        return Activity(any_work, sm, tensor, dram, video)


def _percent(metric: Any) -> float | None:
    # Counters that were read a moment apart can give a little over 100.
    if metric.nvmlReturn != pynvml.NVML_SUCCESS or not 0 <= metric.value <= 105:
        return None
    return min(100.0, round(float(metric.value), 2))
