"""One GPU of a log: its samples, summed by the recorder's meter."""

import re

from gpueff.inventory.catalog import recognise
from gpueff.model.record import Device, GpuRecord
from gpueff.slurm_hooks.recorder.meter import Meter
from gpueff.standalone.log.pacing import Pacer
from gpueff.standalone.log.samples import LogError, Sample


class Track:
    def __init__(self, first: Sample, origin_s: float) -> None:
        self.host = first.host or ""
        self.first_line = first.line
        self.pacer = Pacer(origin_s, self._add)
        index = int(first.index) if first.index and first.index.isdecimal() else None
        device = Device(first.uuid, power_limit_w=first.power_limit_w or None, index=index)
        self._record = GpuRecord(device, method="log")
        self._meter = Meter(device.power_limit_w)
        self._util_peak_pct = 0.0
        self._has_fractions = False

    def _add(self, start_s: float, end_s: float, sample: Sample) -> None:
        record, meter = self._record, self._meter
        video = bool(sample.encoder_pct or sample.decoder_pct)
        if video:
            record.video_busy_s += end_s - start_s
        if (util_pct := sample.util_pct) is not None:
            meter.add_utilization(start_s, end_s, (util_pct,), sample.power_w, video)
            self._util_peak_pct = max(self._util_peak_pct, util_pct)
            self._has_fractions |= 0 < util_pct < 1
        if sample.power_w is not None and end_s > start_s:
            meter.add_power(start_s, end_s, sample.power_w)
        if sample.temperature_c is not None:
            hottest = max(record.temperature_peak_c or 0, round(sample.temperature_c))
            record.temperature_peak_c = hottest
        self._add_memory(start_s, end_s, sample)
        if sample.name and not record.device.name:
            record.device.name = _whole_name(sample.name)

    def _add_memory(self, start_s: float, end_s: float, sample: Sample) -> None:
        device, total_mib = self._record.device, sample.mem_total_mib
        if sample.mem_mib is not None:
            self._meter.add_memory(start_s, end_s, round(sample.mem_mib))
            if total_mib is None and sample.mem_free_mib is not None:
                total_mib = sample.mem_mib + sample.mem_free_mib
        if total_mib and not device.mem_total_mib:
            device.mem_total_mib = round(total_mib)

    def record(self) -> GpuRecord:
        """The GPU's record. Call it once, after the last sample."""
        self.pacer.finish()
        if self._has_fractions and self._util_peak_pct <= 1:
            raise LogError("its utilization runs from 0 to 1: save that column as a percentage")
        record = self._record
        usage = record.usage = self._meter.usage()
        record.poll_s = usage.covered_s / max(1, self.pacer.steps)
        known = {"utilization": usage.util_pct, "memory": usage.mem_peak_mib}
        lack = "has no readings of it" if self.pacer.covers_time else "has too few polls"
        for counter, value in {**known, "power": usage.energy_wh}.items():
            if value is None:
                record.unmeasured[counter] = f"the log {lack}"
        return record


def _whole_name(name: str) -> str | None:
    """The name, if a table's cut leaves it clear: "RTX A40..." may be an A4000 or an A400."""
    if not name.endswith("..."):
        return name
    whole_words = re.sub(r"[ -]*\w*\.\.\.$", "", name)
    return whole_words if recognise(whole_words).model else None
