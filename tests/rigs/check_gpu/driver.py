"""One GPU or slice as NVML gives it, with none of gpueff's corrections."""

import contextlib
import time

import pynvml

GPM_METRICS = {"any work": 1, "SM": 2, "tensor": 5, "DRAM": 10}


def attempt(call, *arguments):
    """The call's answer, or None if it fails."""
    try:
        return call(*arguments)
    except pynvml.NVMLError:
        return None


def samples(call, *arguments):
    """The call's list of samples, which is empty where NVML says NOT_FOUND."""
    try:
        return call(*arguments)
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_FOUND):
            return []
        raise


@contextlib.contextmanager
def opened(uuid):
    pynvml.nvmlInit()
    try:
        yield Driver(pynvml.nvmlDeviceGetHandleByUUID(uuid))
    finally:
        pynvml.nvmlShutdown()


class Driver:
    def __init__(self, handle):
        self.handle = self.card = handle
        self._instance = None
        if attempt(pynvml.nvmlDeviceIsMigDeviceHandle, handle):
            self.card = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle)
            self._instance = pynvml.nvmlDeviceGetGpuInstanceId(handle)

    def ring(self, cursor=0):
        """(microseconds, percent) of the entries after a cursor, oldest first."""
        kind = pynvml.NVML_GPU_UTILIZATION_SAMPLES
        found = samples(lambda: pynvml.nvmlDeviceGetSamples(self.handle, kind, cursor)[1])
        return sorted((entry.timeStamp, entry.sampleValue.uiVal) for entry in found)

    def cursor(self):
        """The ring's newest stamp, or 0 if it has none."""
        return max((stamp for stamp, _ in attempt(self.ring) or ()), default=0)

    def follow_ring(self, cursor, seconds):
        """The entries after a cursor until `seconds` from now, read before any is overwritten."""
        end_s, entries = time.monotonic() + seconds, self.ring(cursor)
        while (left_s := end_s - time.monotonic()) > 0:
            time.sleep(min(left_s, 2))
            entries += self.ring(entries[-1][0] if entries else cursor)
        return entries

    @contextlib.contextmanager
    def gpm(self):
        """A dictionary that gets GPM's percentages at the end of the block, where there are any."""
        figures, first = {}, attempt(self._gpm_sample)
        yield figures
        if first is None:
            return
        query = pynvml.c_nvmlGpmMetricsGet_t(
            version=pynvml.NVML_GPM_METRICS_GET_VERSION,
            numMetrics=len(GPM_METRICS),
            sample1=first,
            sample2=self._gpm_sample(),
        )
        for metric, metric_id in zip(query.metrics, GPM_METRICS.values(), strict=False):
            metric.metricId = metric_id
        metrics = zip(GPM_METRICS, pynvml.nvmlGpmMetricsGet(query).metrics, strict=False)
        figures.update({name: metric.value for name, metric in metrics if not metric.nvmlReturn})
        pynvml.nvmlGpmSampleFree(query.sample1)
        pynvml.nvmlGpmSampleFree(query.sample2)

    def _gpm_sample(self):
        sample = pynvml.nvmlGpmSampleAlloc()
        if self._instance is None:
            return pynvml.nvmlGpmSampleGet(self.card, sample)
        return pynvml.nvmlGpmMigSampleGet(self.card, self._instance, sample)
