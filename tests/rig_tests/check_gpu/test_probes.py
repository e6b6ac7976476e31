"""Each probe reports a driver's fault where the stand-in has it, and only there."""

import contextlib
import re
import time
from types import SimpleNamespace

import pytest

from tests.rigs.check_gpu import probes, ring_probes
from tests.rigs.check_gpu.driver import opened
from tests.rigs.standin import A100, GH200, H100


class ScriptedLoad:
    """A load that is scripted on the machine, so that a slow test process cannot disturb it."""

    def __init__(self, machine, device, pid=11):
        self.machine, self.device, self.pid = machine, device, pid

    def spin(self, seconds, share):
        self.machine.load(self.device, 100 * share, pid=self.pid, seconds=seconds)
        time.sleep(seconds)
        return SimpleNamespace(busy_s=seconds * share)

    @contextlib.contextmanager
    def playing(self, seconds, on_s=1, off_s=0):
        load = self.machine.load(self.device, 100 * on_s / (on_s + off_s), pid=self.pid)
        yield
        time.sleep(max(0, load.start_s + seconds - time.monotonic()))
        load.stop()

    @contextlib.contextmanager
    def spinning(self, _seconds, _share):
        load = self.machine.tiny_kernel(self.device, pid=self.pid)
        yield
        load.stop()


@pytest.fixture
def gpu(standin):
    """Opens a new machine's first card, or its slice: the machine, the Driver and a load."""
    with contextlib.ExitStack() as stack:

        def make(card=None):
            machine, _ = standin([card or H100()], in_process=True)
            device = machine.devices[-1]
            return machine, stack.enter_context(opened(device.uuid)), ScriptedLoad(machine, device)

        yield make


def figures(label, lines):
    """The numbers after a label, on each line that has it."""
    found = (line.partition(label)[2] for line in lines if label in line)
    return [[float(n) for n in re.findall(r"[-+]?[\d.]*\d", rest)] for rest in found]


def ago(seconds):
    return time.monotonic() - seconds


def test_holes_under_load(gpu):
    machine, driver, _ = gpu()
    machine.load(0, 100, start=ago(20))
    assert "Holes under load: none in 12.6 s" in ring_probes.busy_ring(driver, 0, 0)
    machine.quirk("ring-holes", 1.8, start=ago(4))
    lines = list(ring_probes.busy_ring(driver, 0, 0))
    assert "Holes under load: 1, which leave out 1.8 s of 12.6" in lines


def test_a_ring_that_runs_dry_before_the_load_has_no_holes(gpu):
    machine, driver, _ = gpu()
    assert figures("Ring when idle:", ring_probes.idle_ring(driver, 0.4))[0][0] >= 2
    machine.quirk("ring-empty-while-idle")
    assert figures("Ring when idle:", ring_probes.idle_ring(driver, 0.4))[0][0] == 0
    machine.load(0, 100, start=ago(6), seconds=1)
    cursor = driver.cursor()
    machine.load(0, 100, start=ago(2))
    assert "Holes under load: none" in "".join(ring_probes.busy_ring(driver, cursor, 0))


def test_a_ring_that_is_stuck_or_fails_gets_no_verdict(gpu):
    machine, driver, load = gpu()
    machine.load(0, 100, start=ago(20))
    machine.quirk("stuck-util", 0, start=ago(20))
    assert "Holes under load: unclear" in "".join(ring_probes.busy_ring(driver, 0, 0))
    assert "percent: unclear" in "".join(ring_probes.duty_cycles(driver, load, 0.1))
    machine.fail("nvmlDeviceGetSamples", 999)
    (line,) = ring_probes.busy_ring(driver, 0, 0)
    assert line == "Ring: none (Unknown Error, NVML error 999)"


@pytest.mark.parametrize(
    ("quirks", "word"),
    [
        ([], "rounded"),
        (["ring-truncates"], "truncated"),
        (["ring-truncates", "ring-empty-while-idle"], "truncated"),
    ],
)
def test_fractions_of_a_percent(gpu, quirks, word):
    machine, driver, load = gpu()
    for quirk in quirks:
        machine.quirk(quirk)
    lines = list(ring_probes.duty_cycles(driver, load, 1))
    assert figures("at a true 10.25%:", lines) == [[pytest.approx(10, abs=0.5)]]
    assert lines[-1] == f"Fractions of a percent: {word}"


def two_processes(machine, driver, load):
    return list(ring_probes.use_per_process(driver, [load, ScriptedLoad(machine, 0, 12)], 0.6))


@pytest.mark.parametrize(("behind_s", "per_entry"), [(0, False), (600, True)])
def test_the_clock_and_sum_of_use_per_process(gpu, behind_s, per_entry):
    machine, driver, load = gpu()
    machine.set_clock(behind_s)
    if per_entry:
        machine.quirk("process-use-per-entry")
    lines = two_processes(machine, driver, load)
    assert figures("Clock:", lines) == [pytest.approx([0, -behind_s], abs=5)] * 2
    for sum_pct, card_pct, count, pids in figures("Sum:", lines):
        assert sum_pct == pytest.approx(card_pct, abs=2)
        assert (card_pct > 0, count > 2, pids) == (True, per_entry, 2)


@pytest.mark.parametrize(("fault", "value", "count"), [("fail", 6, 0), ("override", 0, 2)])
def test_use_per_process_that_misses_the_work(gpu, fault, value, count):
    machine, driver, load = gpu()
    getattr(machine, fault)("nvmlDeviceGetProcessUtilization", value)
    older, newer = figures("Sum:", two_processes(machine, driver, load))
    assert (older[0], older[2]) == (0, count)
    assert min(older[1], newer[0]) > 0


def signal_rows(driver, load):
    _, *rows, _ = probes.signals(driver, load, 0.5)
    return [dict(zip(probes.COLUMNS, row[18:].split(), strict=True)) for row in rows]


def test_a_tiny_kernel_beside_rest_and_work(gpu):
    rows = signal_rows(*gpu()[1:])
    assert [(row["util %"], row["SM"], row["power W"]) for row in rows] == [
        ("0.0", "0.0", "69.0"),
        ("100.0", "0.8", "118.0"),
        ("100.0", "80.0", "630.0"),
    ]
    assert 0 < float(rows[1]["energy W"]) <= 118.1


def test_stuck_utilization_and_a_modules_energy_show_in_the_table(gpu):
    machine, driver, load = gpu(GH200())
    machine.quirk("stuck-util", 0)
    rest, _, work = signal_rows(driver, load)
    assert (work["util %"], work["SM"]) == ("0.0", "80.0")
    assert float(rest["power W"]) == 80 < float(rest["energy W"]) <= 260.1


@pytest.mark.parametrize(("model", "sm_pct"), [(H100, "80.0"), (A100, "-")])
def test_a_slice_gives_what_it_has(gpu, model, sm_pct):
    _, driver, load = gpu(model(slices=["3g.40gb"]))
    work = signal_rows(driver, load)[-1]
    assert (work["util %"], work["SM"]) == ("-", sm_pct)
    assert next(ring_probes.idle_ring(driver, 0)).startswith("Ring: none (Not Supported")


def test_throttle_reasons_at_rest(gpu):
    machine, driver, _ = gpu()
    assert list(probes.at_rest(driver)) == ["Throttle reasons: 0x1"]
    machine.throttle(0, 0x21)
    assert list(probes.at_rest(driver)) == ["Throttle reasons: 0x21"]
