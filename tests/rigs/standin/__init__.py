"""A stand-in for NVIDIA's libnvidia-ml.so.1, scripted so that a test knows the truth.

    machine, env = standin([A100(), H100(slices=["3g.40gb", "1g.10gb"])])  # the fixture
    load = machine.load(0, util=100, mem_mib=4096, burst=(0.5, 4.5), pid=1234)
    machine.replay(machine.gpus[1].slices[0], read_log("gpu.csv"))
    subprocess.run(client, env=env)
    load.stop()
    util_pct, mem_peak_mib, energy_wh = machine.truth(0, load.start_s)

Without pytest, put `build(DIR)` on LD_LIBRARY_PATH and a `Machine(STATE)` in NVML_STANDIN_DIR
(default /run/nvml-standin); with no state there, the driver is "not loaded". An old driver is
`standin([K80()], driver="470.256.02", cuda="11.4", without=DRIVER_470_LACKS)`. Jobs run
`python -m tests.rigs.standin.load`, or `python3 COPY_OF_THIS_DIRECTORY`: see its --help.

Instants are `time.monotonic()` values and may lie in the past or future. Loads on a device add
up to its capacity. To book MPS use to the server as the driver does, give the server's pid the
utilization and each client (`kind="mps"`) its memory.

Faults reach running clients at once. Each takes `device`, `start` and `seconds`, and has `.stop()`.
A call is named by the start of its name, so "nvml" means all.

    machine.fail_init(18)
    machine.fail("nvmlDeviceGetSamples")                 # no ring; any code can be given
    machine.override("nvmlDeviceGetSamples", 0)          # a ring at odds with point readings
    machine.override("nvmlDeviceGetPowerUsage", 4e9)     # an absurd counter
    machine.hang("nvmlDeviceGet", ignore_signals=True)
    machine.delay("nvmlInit", 2)
    machine.cost("nvml", 0.0002)                         # CPU time, where a delay sleeps
    machine.lose(0, start=time.monotonic() + 5)
    machine.throttle(0, reasons=0x40)
    machine.set_clock(behind_s=6)                        # of the ring and use per process
    machine.quirk("stuck-util", 2619, seconds=16)        # the others: QUIRKS in faults.py

`machine.count_calls()` before a client starts makes `machine.calls()` count by function;
`machine.in_use()` says whether a client holds NVML open, and `machine.open_cards()` which cards.

Point readings cover the last 1/6 s. The ring has 71 entries of 0.18 s, stamped at their ends by a
clock 39 minutes behind the wall's. Use per process is the mean of the entries after a cursor on
that clock, stamped with the process's last busy entry. `machine.ghost` and `machine.tiny_kernel`
are ready loads.
MIG slots have gaps unless each `Slice` names its `slot`; nvitop sees only those before a gap.
"""

from .devices import (
    A100,
    A100_PCIE,
    GB10,
    GB200,
    GB300,
    GH200,
    H100,
    K80,
    NOT_UTF8_NAME,
    RTX_3090,
    T4,
    V100,
    Gpu,
    Slice,
)
from .library import DRIVER_470_LACKS, build
from .loads import Row, read_log
from .machine import Machine

__all__ = [
    "A100",
    "A100_PCIE",
    "DRIVER_470_LACKS",
    "GB10",
    "GB200",
    "GB300",
    "GH200",
    "H100",
    "K80",
    "NOT_UTF8_NAME",
    "RTX_3090",
    "T4",
    "V100",
    "Gpu",
    "Machine",
    "Row",
    "Slice",
    "build",
    "read_log",
]
