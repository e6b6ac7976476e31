"""Writes the state that the library follows, and reads the truth back from it."""

import fcntl
import json
import os
import struct
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from .devices import A100, Gpu, Slice, complete
from .faults import Faults
from .lease import Lease, lapsed_at_us
from .loads import FOR_EVER_S, Levels, Load, Row, Truth, microseconds, stretches
from .procfs import forget_identity, write_information

DEFAULT_DIRECTORY = "/run/nvml-standin"
RING_CLOCK_LAG_S = 2345.678
VANISHED_PID = 2**22  # Linux's pids stay below this.


@dataclass(frozen=True)
class Scripted:
    """A load or fault on a machine; `end_s` is its stated end."""

    machine: "Machine"
    id: int
    start_s: float
    end_s: float
    lease: Lease | None = None

    def stop(self, at=None):
        self.machine._append("end", self.id, microseconds(time.monotonic() if at is None else at))


class Machine(Faults):
    """A node's GPUs. Making one wipes the directory's earlier state.

    UUIDs follow from `seed`, by default the directory's path. A `device` is a Gpu or Slice of this
    machine, a UUID, or an NVML index. `start` and other instants are `time.monotonic()` values.
    """

    def __init__(self, directory, gpus=None, driver="570.86.15", cuda="12.8", seed=None):
        self.directory = Path(directory).absolute()
        gpus = [A100(), A100()] if gpus is None else list(gpus)
        self.gpus = list(complete(gpus, seed or self.directory))
        (self.directory / "leases").mkdir(parents=True, exist_ok=True)
        self.directory.chmod(0o755)
        (self.directory / "leases").chmod(0o1777)
        (self.directory / "calls").unlink(missing_ok=True)
        self._write("gpus.json", json.dumps([asdict(gpu) for gpu in self.gpus]))
        by_minor = sorted(self.gpus, key=lambda gpu: gpu.minor)
        usable = [gpu for gpu in by_minor if gpu.slices or not gpu.mig_mode]
        self.set_positions(device for gpu in usable for device in gpu.slices or [gpu])
        write_information(self.directory / "proc-gpus", self.gpus)
        major, minor = map(int, cuda.split("."))
        ring_offset_us = microseconds(time.time() - time.monotonic() - RING_CLOCK_LAG_S)
        head = _line("machine", driver, major * 1000 + minor * 10, 1, ring_offset_us)
        self._write("state", head + "".join(map(self._device_line, self.devices)), 0o666)

    @classmethod
    def open(cls, directory=None):
        """The machine in a directory, by default the one that the library would read."""
        self = cls.__new__(cls)
        self.directory = Path(directory or os.environ.get("NVML_STANDIN_DIR", DEFAULT_DIRECTORY))
        self.gpus = []
        for fields in json.loads((self.directory / "gpus.json").read_text()):
            fields["compute_capability"] = tuple(fields["compute_capability"])
            fields["slices"] = tuple(Slice(**part) for part in fields["slices"])
            self.gpus.append(Gpu(**fields))
        return self

    # Devices

    @property
    def devices(self):
        """The cards in NVML's order, then their slices."""
        return [*self.gpus, *(part for gpu in self.gpus for part in gpu.slices)]

    def device(self, device):
        if isinstance(device, int):
            return self.gpus[device]
        uuid = getattr(device, "uuid", device)
        for known in self.devices:
            if known.uuid == uuid:
                return known
        raise ValueError(f"{self.directory} has no device {uuid}")

    def card(self, device):
        """The Gpu that a device is, or is a slice of."""
        device = self.device(device)
        return next(gpu for gpu in self.gpus if device in (gpu, *gpu.slices))

    @property
    def positions(self):
        """The devices as Slurm numbers them; at first by minor, slices in their card's place."""
        return [self.device(uuid) for uuid in (self.directory / "positions").read_text().split()]

    def set_positions(self, devices):
        self._write("positions", "".join(f"{self.device(device).uuid}\n" for device in devices))

    def hide_uuid(self, device):
        """Make /proc show no model or UUID, as for a dead card or one without persistence mode."""
        card = self.card(device)
        forget_identity(self.directory / "proc-gpus", self._number(card), card)

    # Loads

    def load(self, device, util=0, mem_mib=0, power_w=None, *, burst=None, seconds=None, **options):
        """A steady load, or with `burst=(on_s, off_s)` one that holds only memory while off."""
        rows = [Row(FOR_EVER_S, util, mem_mib, power_w)]
        if burst:
            rows = [Row(burst[0], util, mem_mib, power_w), Row(burst[1], 0, mem_mib)]
        seconds = FOR_EVER_S if seconds is None else seconds
        return self.replay(device, rows, seconds=seconds, **options)

    def ghost(self, device, util=100, mem_mib=10151, **options):
        """What a vanished process still holds, since a minute ago."""
        options.setdefault("start", time.monotonic() - 60)
        return self.load(device, util, mem_mib, pid=VANISHED_PID, **options)

    def tiny_kernel(self, device, mem_mib=500, **options):
        """One thread that never ends: always busy, on one SM, at little above idle power."""
        card = self.card(device)
        shares = {"sm_share": 1 / self.device(device).sm_count, "tensor_share": 0, "dram_share": 0}
        power_w = card.idle_w + 0.07 * card.power_limit_w
        return self.load(device, 100, mem_mib, power_w, **shares, **options)

    def replay(
        self, device, rows, *, pid=0, start=None, seconds=None, kind="compute", leased=False, **use
    ):
        """Play (seconds, util, mem_mib, power_w) rows once, or round and round for `seconds`.

        `kind` is compute, graphics or mps. `sm_share`, `tensor_share` and `dram_share` give GPM's
        figures as shares of util; `encoder`, `decoder` and `jpeg` are percentages.
        `managed_mib` is the part of the memory that process lists and accounting leave out.
        """
        rows = [Row(*row) for row in rows]
        if kind not in ("compute", "graphics", "mps"):
            raise ValueError(f"no such kind of process: {kind}")
        if any(row.seconds < 0 for row in rows) or not any(microseconds(r.seconds) for r in rows):
            raise ValueError("a load's rows must go forward in time")
        device = self.device(device)
        levels = [(microseconds(row.seconds), *self._levels(device, row, **use)) for row in rows]
        seconds = sum(row.seconds for row in rows) if seconds is None else seconds
        fields = [pid or 0, int(leased), kind, *(value for row in levels for value in row)]
        return self._script("load", device, fields, start, seconds, leased)

    def _levels(self, device, row, sm_share=0.8, tensor_share=0.25, dram_share=0.4, **others):
        card = self.card(device)
        full_w = (0.9 * card.power_limit_w - card.idle_w) * device.sm_count / card.sm_count
        extra_w = full_w * row.util / 100 if row.power_w is None else row.power_w - card.idle_w
        activity = (row.util * share for share in (sm_share, tensor_share, dram_share))
        return Levels(row.util, row.mem_mib, extra_w, *activity, **others)

    def loads(self, device=None):
        """Every load so far, or those of a device (with its slices), with the ends now known."""
        loads = {}
        for line in (self.directory / "state").read_text(errors="replace").split("\n")[:-1]:
            kind, *fields = line.split("\t")
            if kind == "load":
                load = self._read_load(fields)
                loads[load.id] = load
            elif kind == "end" and (load := loads.get(int(fields[0]))):
                loads[load.id] = load._replace(end_us=min(load.end_us, int(fields[1])))
        if device is None:
            return list(loads.values())
        device = self.device(device)
        numbers = {self._number(part) for part in (device, *getattr(device, "slices", ()))}
        return [load for load in loads.values() if load.device in numbers]

    def _read_load(self, fields):
        device, load_id, start_us, end_us, pid, leased = map(int, fields[:6])
        if leased:
            end_us = min(end_us, lapsed_at_us(self.directory / f"leases/{load_id}") or end_us)
        rows = zip(*[iter(fields[7:])] * (1 + len(Levels._fields)), strict=True)
        rows = [(int(duration_us), Levels(*map(float, levels))) for duration_us, *levels in rows]
        return Load(device, load_id, start_us, end_us, pid, rows)

    def truth(self, device, start, end=None, pid=None):
        """What a device, or one process on it, did in a window. Energy is the whole card's."""
        device, card = self.device(device), self.card(device)
        start_us, end_us = microseconds(start), microseconds(end or time.monotonic())
        loads, window = self.loads(device), (start_us, end_us)
        usable_mib = device.mem_total_mib - getattr(device, "mem_reserved_mib", 0)
        util = stretches(loads, "util", 100, *window, pid)
        memory = stretches(loads, "mem_mib", usable_mib, *window, pid)
        power = stretches(self.loads(card), "extra_w", card.power_limit_w - card.idle_w, *window)
        return Truth(
            sum(span_us * pct for span_us, pct in util) / (end_us - start_us),
            max(mib for _, mib in memory),
            sum(span_us * (card.idle_w + extra_w) for span_us, extra_w in power) / 3600e6,
        )

    # Clients

    def count_calls(self):
        """Count from zero. Only clients that initialize after the first use of this are counted."""
        path = self.directory / "calls"
        path.write_text("")
        path.chmod(0o666)

    def calls(self, pid=None, device=None):
        """A Counter by function name. A call counts as it begins, so one that hangs is seen."""
        lines = (line.split() for line in (self.directory / "calls").read_text().split("\n")[:-1])
        number = None if device is None else self._number(device)
        return Counter(
            name for by, on, name in lines if pid in (None, int(by)) and number in (None, int(on))
        )

    def in_use(self, pid=None):
        """Whether any client, or this one, holds NVML open."""
        return self._is_held(-1, pid)

    def open_cards(self, pid=None):
        """The places in `gpus` of the cards that any client, or this one, holds open."""
        return [number for number in range(len(self.gpus)) if self._is_held(number, pid)]

    def _is_held(self, number, pid):
        at, length = (number + 1) * 2**32 + (pid or 0), 1 if pid else 2**32
        query = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, at, length, 0)
        with open(self.directory / "state") as file:
            answer = fcntl.fcntl(file, fcntl.F_OFD_GETLK, query)
        return struct.unpack_from("h", answer)[0] != fcntl.F_UNLCK

    # The state file, as c/state.c reads it

    def _number(self, device):
        return -1 if device is None else self.devices.index(self.device(device))

    def _device_line(self, device):
        card = self.card(device)
        if device == card:
            major, minor = card.compute_capability
            fields = [-1, -1, -1, card.minor, major * 10 + minor, card.mem_reserved_mib]
            fields += [card.idle_w, card.power_limit_w, int(card.has_fan), int(card.accounting)]
            fields += [int(card.mig_mode), -1 if card.numa_node is None else card.numa_node]
            fields += [int(card.is_integrated), card.module_w, int(card.counts_module_energy)]
        else:
            fields = [device.slot, device.gpu_instance_id, device.compute_instance_id]
        common = [device.uuid, device.name, device.mem_total_mib, device.sm_count]
        return _line("device", self._number(card), *common, *fields)

    def _script(self, kind, device, fields, start, seconds, leased=False):
        new_id = int.from_bytes(os.urandom(7), "big")
        lease = Lease(self.directory / f"leases/{new_id}") if leased else None
        start = time.monotonic() if start is None else start
        window = microseconds(start), microseconds(start + seconds)
        self._append(kind, self._number(device), new_id, *window, *fields)
        return Scripted(self, new_id, start, start + seconds, lease)

    def _append(self, *fields):
        # One write, so that writers do not interleave.
        with open(self.directory / "state", "ab", buffering=0) as file:
            file.write(_line(*fields).encode())

    def _write(self, name, text, mode=0o644):
        fresh = self.directory / f"{name}.new"
        fresh.write_text(text, errors="surrogateescape")
        fresh.chmod(mode)
        fresh.replace(self.directory / name)


def _line(*fields):
    return "\t".join(map(str, fields)) + "\n"
