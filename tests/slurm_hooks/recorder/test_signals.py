"""Signals that disagree, over a fake GPU and a fast clock, up to the figures of the run."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpueff.model.contradictions import MISSED_WORK, STRAY_WORK
from gpueff.model.record import NodeRecord
from gpueff.slurm_hooks.devices.counters import Counters
from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import Activity, Process, Reading
from gpueff.slurm_hooks.recorder.recording import Recording
from tests.rigs.builders import make_run
from tests.slurm_hooks.recorder.test_recording import BurstyGpu, Clock

OURS, NEIGHBOUR, VANISHED = 4_100_001, 4_100_002, 4_100_003
DISPLAY = os.getppid()  # It lives, and is older than the job.
OWNERS = {OURS: Owner.THIS_JOB, NEIGHBOUR: Owner.ANOTHER_JOB}


class ScriptedGpu(BurstyGpu):
    """Each signal is a value, or a function of the time. Utilization is steady unless `cycle`."""

    def __init__(self, clock, util=0, cycle=(1, 1), keep=lambda at_s: True, **signals):
        super().__init__(clock, *cycle)
        self._keep = keep
        defaults = {"watts": 80, "sizes": {OURS: 4096}, "unlisted_mib": 0, "gpm": None}
        self._signals = {**defaults, "util": util, "by_pid": None, "throttled": False, **signals}
        self.memory_reads = 0

    def _now(self, name, at_s=None):
        signal = self._signals[name]
        return signal(self._clock.time_s if at_s is None else at_s) if callable(signal) else signal

    def mean_pct(self, start_s, end_s):
        return super().mean_pct(start_s, end_s) * self._now("util", end_s) / 100

    def drain_ring(self):
        entries = super().drain_ring()
        return [entry for entry in entries if self._keep(entry[0] / 1e6 - 1000 / 6)]

    def memory_mib(self):
        self.memory_reads += 1
        return sum(self._now("sizes").values()) + self._now("unlisted_mib")

    def utilization_by_pid(self, card_worked):
        return self._now("by_pid")

    def read(self, steady=False, busy=False):
        gpm = self._now("gpm")
        return Reading(
            mem_mib=self.memory_mib(),
            mem_method="v2",
            power_w=self._now("watts"),
            throttled=self._now("throttled"),
            video_pct=0,
            activity=None if gpm is None else Activity(gpm, gpm, 0, 0),
            processes=[Process(*each) for each in self._now("sizes").items()],
        )


def record(gpus, clock, seconds, shared=False):
    def wait(pause_s):
        clock.sleep(max(0, min(pause_s, seconds - clock.time_s)))
        return clock.time_s >= seconds

    def owner_of(pid):
        return OWNERS.get(pid, Owner.UNKNOWN)

    recording = Recording(NodeRecord("lab", 1, "n1", 1, 0), gpus, clock, owner_of, shared)
    recording.run(wait, 5)
    return recording.record().gpus


def held(seconds=300, shared=False, **signals):
    clock = Clock()
    gpus = record([ScriptedGpu(clock, **signals)], clock, seconds, shared)
    return make_run(*gpus, gpu_shares=int(shared)).gpus[0]


def after(start_s, value, before=0):
    return lambda at_s: value if at_s > start_s else before


@pytest.mark.parametrize(
    ("signals", "util_pct", "mem_mib"),
    [
        pytest.param({}, 0, 4096, id="idle with memory held"),
        pytest.param({"watts": 120}, 0, 4096, id="idle at top clocks"),
        pytest.param({"util": 100, "watts": 90}, 100, 4096, id="a rank that waits"),
        pytest.param({"util": 100, "watts": 90, "gpm": 100}, 100, 4096, id="the same, with GPM"),
        pytest.param(
            {"util": 100, "sizes": {}, "unlisted_mib": 900}, 100, 900, id="no list of processes"
        ),
        pytest.param(
            {"util": after(0, 100), "sizes": {VANISHED: 900}}, 100, 900, id="a container's pid"
        ),
        pytest.param(
            {"util": after(0, 90), "sizes": {OURS: 4096, DISPLAY: 40}},
            90,
            4096,
            id="a display server",
        ),
        pytest.param(
            {"util": 90, "sizes": {OURS: 4096, DISPLAY: 40}, "by_pid": {OURS: 88, DISPLAY: 2}},
            90,
            4096,
            id="a display server, and the previous job busy to its end",
        ),
        pytest.param({"sizes": {VANISHED: 10000}}, 0, 0, id="a ghost that only holds memory"),
        pytest.param({"watts": 350, "gpm": 95}, 95, 4096, id="stuck at 0 beside GPM"),
        pytest.param({"util": 1, "gpm": 60}, 60, 4096, id="stuck at 1 beside GPM"),
        pytest.param({"util": 100, "gpm": 20}, 20, 4096, id="stuck at 100 under some work"),
        pytest.param({"gpm": 3}, 3, 4096, id="stuck at 0 under light work"),
        pytest.param({"util": 60, "gpm": 0}, 60, 4096, id="GPM stuck at 0"),
    ],
)
def test_what_can_be_measured_is(signals, util_pct, mem_mib):
    gpu = held(**signals)
    assert gpu.usage.util_pct == pytest.approx(util_pct, abs=0.5)
    assert (gpu.usage.mem_peak_mib, gpu.usage.covered_s) == (mem_mib, pytest.approx(300, abs=1))


@pytest.mark.parametrize(
    ("signals", "reason"),
    [
        pytest.param({"watts": 350}, MISSED_WORK, id="stuck at 0"),
        pytest.param({"watts": after(200, 350, 60)}, MISSED_WORK, id="the same, after idling"),
        pytest.param({"util": 100, "sizes": {}}, STRAY_WORK, id="stuck at 100 when empty"),
        pytest.param(
            {"util": 100, "sizes": after(20, {OURS: 900}, {})}, STRAY_WORK, id="then attached"
        ),
        pytest.param({"util": 100, "gpm": 0}, STRAY_WORK, id="stuck at 100 beside GPM"),
        pytest.param({"util": 100, "watts": 350, "sizes": {VANISHED: 9}}, STRAY_WORK, id="ghost"),
        pytest.param(
            {"util": 100, "sizes": {VANISHED: 9, OURS: 9}}, STRAY_WORK, id="ghost beside the job"
        ),
        pytest.param(
            {"util": 80, "cycle": (1, 3), "sizes": {DISPLAY: 900}, "by_pid": {DISPLAY: 27}},
            STRAY_WORK,
            id="an orphan in bursts",
        ),
    ],
)
def test_a_contradicted_figure_is_unknown_and_a_fault_of_the_card(signals, reason):
    gpu = held(**signals)
    assert (gpu.usage.util_pct, gpu.not_measured, gpu.fault) == (None, reason, reason)
    assert gpu.activity.idle_streak_s == 0


def test_a_counter_that_sticks_in_mid_run_leaves_a_gap_and_no_idle_tail():
    usage = held(util=after(250, 0, 90), watts=350).usage
    assert (usage.util_pct, usage.idle_streak_s) == (pytest.approx(90, abs=3), 0)
    assert usage.gaps[-1].length_s == pytest.approx(45, abs=6)


def test_gpm_that_is_stuck_at_0_gives_no_sm_figure():
    assert held(util=60, gpm=0).record.sm_pct is None


def test_a_ghosts_memory_is_a_fault_of_the_card():
    assert "ended before the job" in held(sizes={VANISHED: 10000}).fault


@pytest.mark.parametrize("by_pid", [None, {}, {NEIGHBOUR: 30}, {OURS: 1, NEIGHBOUR: 1}])
def test_work_that_no_process_accounts_for_leaves_a_shared_gpu_unknown(by_pid):
    sizes = {OURS: 7000, NEIGHBOUR: 3000}
    gpu = held(shared=True, util=after(10, 90), sizes=sizes, by_pid=by_pid)
    assert (gpu.usage.util_pct, gpu.usage.mem_peak_mib) == (None, 7000)
    assert "cannot be told" in gpu.not_measured


@settings(max_examples=20)
@given(st.floats(0.5, 3), st.floats(4, 20), st.sampled_from([35, 100]))
def test_holes_in_a_busy_ring_are_not_idle(hole_s, cycle_s, util):
    gpu = held(120, util=util, keep=lambda at_s: at_s % cycle_s >= hole_s)
    assert gpu.usage.util_pct == pytest.approx(util, abs=0.5)


def test_holes_amid_uneven_work_are_not_idle():
    gpu = held(util=lambda at_s: 60 + at_s * 7 % 1 * 40, keep=lambda at_s: at_s % 10 >= 2)
    assert gpu.usage.util_pct == pytest.approx(77, abs=2)


@settings(max_examples=30)
@given(st.floats(0, 55), st.sampled_from([(1, 1), (0.3, 7.1)]))
def test_a_memory_spike_of_two_seconds_is_always_seen(at_s, cycle):
    gpu = held(60, util=10, cycle=cycle, unlisted_mib=lambda s: 30000 if 0 < s - at_s <= 2 else 0)
    assert gpu.usage.mem_peak_mib == max(gpu.usage.timeline.mem_mib) == 34096


def test_memory_is_read_only_at_polls_once_several_gpus_have_worked():
    clock = Clock()
    gpus = [ScriptedGpu(clock, util=90) for _ in range(2)]
    record(gpus, clock, 1000)
    assert gpus[0].memory_reads < 1000 / 5 + 60


@pytest.mark.parametrize(("util", "expected_s"), [(0, 0), (after(200, 90), 100)])
def test_throttling_counts_only_under_load(util, expected_s):
    assert held(util=util, throttled=True).record.throttled_s == pytest.approx(expected_s, abs=6)


def test_absurd_readings_for_a_while_leave_a_gap_of_that_length():
    clock = Clock()
    gpu, counters = ScriptedGpu(clock, util=60), Counters("GPU-0")
    gpu.unmeasured, drain = counters.given_up, gpu.drain_ring

    def percent():
        return 2619 if 30 <= clock.time_s < 46 else 60

    def drain_ring():
        entries = drain()
        return None if counters.number("ring", 100, percent) is None else entries

    gpu.utilization_pct = lambda: counters.number("utilization", 100, percent)
    gpu.drain_ring = drain_ring
    run = make_run(*record([gpu], clock, 90))
    (gap,) = run.gpus[0].usage.gaps
    assert (run.figures.util_pct, gap.length_s) == (pytest.approx(60), pytest.approx(16, abs=5))


@pytest.mark.parametrize("at_s", range(20, 25))
@pytest.mark.parametrize("left", [{}, {DISPLAY: 40}])
def test_memory_that_a_stray_gives_up_between_two_polls_was_not_the_jobs(at_s, left):
    sizes = after(at_s, {OURS: 4096, **left}, {OURS: 4096, DISPLAY: 30000})
    assert held(60, util=after(5, 50), sizes=sizes).usage.mem_peak_mib == 4096


@pytest.mark.parametrize("at_s", range(1190, 1195))
def test_a_spike_in_the_jobs_last_moments_outlasts_the_cut_at_its_end(at_s):
    def sizes(now_s):
        return {} if now_s > 1199 else {OURS: 34000 if 0 < now_s - at_s <= 2 else 4096}

    clock = Clock()
    gpus = record([ScriptedGpu(clock, util=after(1198, 0, 10), sizes=sizes)], clock, 1205)
    run = make_run(*gpus, elapsed_s=1199)
    run.records[0].elapsed_s = 1205
    assert run.figures.mem_peak_mib == 34000
