"""What a machine's driver can be made to get wrong."""

import time

from .library import symbols
from .loads import FOR_EVER_S, microseconds

NOT_SUPPORTED, DRIVER_NOT_LOADED, GPU_IS_LOST = 3, 9, 15
QUIRKS = {
    "device-cgroup",  # A client is not shown the cards whose files its cgroup closes.
    "energy-reset",
    "gpm-metric-unsupported",  # The value is the metric's id.
    "init-opens-all",  # Unless the client passes NVML_INIT_FLAG_NO_ATTACH.
    "junk-pids",
    "no-process-memory",
    "no-processes",  # As in a container: empty lists, and no use per process.
    "page-cache",  # The value is MiB that count as used, though no process holds them.
    "process-use-per-entry",  # A sample per pid and busy ring entry, not one per pid.
    "ring-empty-while-idle",
    "ring-holes",  # The value is the seconds without entries, at the start of every 10 s.
    "ring-truncates",  # Also point readings and use per process.
    "ring-unsorted",
    "stuck-util",  # The value of ring and point readings. At 0, no process is seen to work.
    "unlisted",  # NVML does not count the card, and later indices move up.
}


class Faults:
    """Part of Machine. `call` is the start of functions' names; `scope`: device, start, seconds."""

    def fail(self, call, code=NOT_SUPPORTED, **scope):
        return self._fault("error", call, code, **scope)

    def fail_init(self, code=DRIVER_NOT_LOADED, **scope):
        return self.fail("nvmlInit", code, **scope)

    def lose(self, device, code=GPU_IS_LOST, **scope):
        return self.fail("nvml", code, device=device, **scope)

    def hang(self, call="nvml", *, ignore_signals=False, **scope):
        """Calls block until the fault ends; with `ignore_signals`, their thread takes none."""
        return self._fault("deaf-hang" if ignore_signals else "hang", call, **scope)

    def delay(self, call, delay_s, **scope):
        return self._fault("delay", call, delay_s, **scope)

    def cost(self, call, cpu_s, **scope):
        """Each call burns this much of its client's CPU time. The newest cost that fits counts."""
        return self._fault("cost", call, cpu_s, **scope)

    def override(self, call, value, **scope):
        """Calls succeed but give this number, in NVML's unit."""
        return self._fault("value", call, value, **scope)

    def throttle(self, device, reasons=0x8, **scope):
        return self._fault("throttle", "nvml", reasons, device=device, **scope)

    def set_clock(self, behind_s, *, start=0, **scope):
        """Stamp the ring and use per process this far behind the wall, by default always."""
        offset_us = microseconds(time.time() - time.monotonic() - behind_s)
        return self._fault("clock", "nvml", offset_us, start=start, **scope)

    def quirk(self, name, value=0, **scope):
        if name not in QUIRKS:
            raise ValueError(f"{name} is not among {sorted(QUIRKS)}")
        return self._fault(name, "nvml", value, **scope)

    def _fault(self, effect, call, value=0, *, device=None, start=None, seconds=FOR_EVER_S):
        symbols(call)
        return self._script("fault", device, [effect, call, value], start, seconds)
