"""A real job's recorder beside nvitop-exporter and gpustat, all watching 8 busy GPUs at once."""

import contextlib
import sys
import time
from statistics import fmean

from gpueff.model.codec import decode
from gpueff.model.record import NodeRecord
from gpueff.settings.recording import Recorder
from gpueff.slurm_hooks.lifecycle.detach import courier_command
from gpueff.slurm_hooks.recorder.plan import Launch, make_plan
from gpueff.spool.local import NodeDirectory
from tests.rigs.bench.figures import Figure, number
from tests.rigs.bench.timing import time_in_turn
from tests.rigs.bench.watched import Watched
from tests.rigs.lab import Node
from tests.rigs.lab.faults import LOCAL_DIR
from tests.rigs.lab.helpers import local_dir, recorders, wait_measured
from tests.rigs.standin import A100

GPU_COUNT = 8
EXPORTER = "nvitop-exporter"
# Seconds into the job. Polls come at their usual rate by then, and the first courier at 60.
WINDOW_S = (20, 140)
LEAST_PYTHON_MIB = 2
# As on a real site, the recorder has to find its node past a range with the same letters.
OTHER_NODES = Node("timed[001-100]", f"gpu:a100:{GPU_COUNT}", started=False)
ONCE_PER_GPU_AND_POLL = "nvmlDeviceGetPowerUsage"


def full_node(name):
    return Node(name, f"gpu:a100:{GPU_COUNT}", gpus=[A100()] * GPU_COUNT)


def measure(bench):
    # Counting calls costs CPU time, so it has a node of its own.
    with bench.lab(OTHER_NODES, full_node("timed"), full_node("counted")) as lab:
        _earlier_job(lab)
        lab.machine("counted").count_calls()
        counted, timed = (_start(bench, lab, node) for node in ("counted", "timed"))
        time.sleep(WINDOW_S[0])
        lab.machine("counted").count_calls()
        before_s = {name: process.cpu_s() for name, process in timed.items()}
        courier_mib = _courier_peak_mib(timed["gpueff"], WINDOW_S[1] - WINDOW_S[0])
        minutes = (WINDOW_S[1] - WINDOW_S[0]) / 60
        cpu_ms = {name: 1000 * (p.cpu_s() - before_s[name]) / minutes for name, p in timed.items()}
        peak_mib = {name: process.mib("VmHWM") for name, process in timed.items()}
        calls = {name: lab.machine("counted").calls(p.pid) for name, p in counted.items()}
        courier_cpu_s = _courier_cpu_s(bench, lab)
        shipper = _time_shipper(bench, lab)
    yield from _cpu(cpu_ms, 1000 * courier_cpu_s)
    yield from _memory(peak_mib, courier_mib)
    started_ms = {name: 1000 * seconds for name, seconds in before_s.items()}
    yield _beside_peers(f"Recorder: CPU for its start and first {WINDOW_S[0]} s", "ms", started_ms)
    what, note = "Shipper, after the job: peak memory", f"CPU: {number(1000 * shipper.cpu_s)} ms"
    yield Figure(what, shipper.peak_mib, "MiB", EXPORTER, peak_mib[EXPORTER], 0.7, note=note)
    per_poll = {
        name: round(count.total() * GPU_COUNT / count[ONCE_PER_GPU_AND_POLL])
        for name, count in calls.items()
    }
    yield _beside_peers(f"NVML calls per poll of {GPU_COUNT} GPUs", "calls", per_poll)


def _earlier_job(lab):
    """A node's very first job also fetches the inventory."""
    lab.wait(lab.sbatch("true", "--gres=gpu:1", "--nodes=2"))
    lab.settle()


def _start(bench, lab, node):
    job = lab.sbatch("gpu-load --util 90 --mem-mib 40000", f"--gres=gpu:{GPU_COUNT}", "-w", node)
    wait_measured(lab, job, 0.5, node)
    (recorder,) = recorders(lab, node)
    interval = ["--interval", Recorder.interval_s]
    # It probes for a route to the outside as it starts; the lab's network has only loopback.
    exporter = [bench.peers / EXPORTER, *interval, "--hostname", node, "--bind", "127.0.0.1"]
    exporter += ["--port", 8000 + list(lab.nodes).index(node)]
    pids = {
        "gpueff": recorder.pid,
        EXPORTER: lab.spawn(exporter, f"exporter-{node}", host=node),
        "gpustat": lab.spawn([bench.peers / "gpustat", *interval], f"gpustat-{node}", host=node),
    }
    return {name: Watched.on(lab, node, pid) for name, pid in pids.items()}


def _courier_peak_mib(recorder, seconds):
    """The most memory that the one which starts meanwhile adds.

    That is the anonymous memory of all that runs under the recorder: Python's and libc's pages
    are the recorder's too.
    """
    until_s, peak_mib = time.monotonic() + seconds, 0
    while time.monotonic() < until_s:
        now_mib = 0
        with contextlib.suppress(OSError):
            now_mib = sum(each.mib("RssAnon") for each in recorder.descendants())
        peak_mib = max(peak_mib, now_mib)
        time.sleep(0.0002 if now_mib else 0.005)
    if peak_mib < LEAST_PYTHON_MIB:
        raise RuntimeError("no courier was seen under the recorder")
    return peak_mib


def _courier_cpu_s(bench, lab):
    """Started here, after a pause each time: /proc has a child's time only in steps of 10 ms."""
    node = NodeDirectory(LOCAL_DIR, "timed")
    (path,) = (local_dir(lab, node.node) / "snapshots").glob("*.json")
    record = decode(NodeRecord, path.read_bytes())
    plan = make_plan(str(lab.config), record, Launch(0, "", "0", "0"))
    courier = courier_command(plan.config, node, plan.errand(record))
    courier[courier.index(sys.executable)] = bench.python
    job = record.job_id_raw
    commands = {
        "record": ["install", "-m", "644", node.snapshot_path(job), node.live_path(job)],
        "pause": ["sleep", "1"],
        "courier": courier,
    }
    return fmean(time_in_turn(commands, 1, lab, host=node.node)["courier"].cpu_s for _ in range(5))


def _time_shipper(bench, lab):
    """As at a job's end, when the recorder is gone."""
    shipper = [bench.python, "-I", "-m", "gpueff.hook", "shipper", lab.config, LOCAL_DIR, "timed"]
    return time_in_turn({"shipper": shipper}, 5, lab, host="timed")["shipper"]


def _cpu(cpu_ms, courier_ms):
    alone_ms = cpu_ms["gpueff"]
    total = {**cpu_ms, "gpueff": alone_ms + courier_ms * 60 / Recorder.live_interval_s}
    yield _beside_peers("Recorder and courier: CPU a minute", "ms", total, at_most=0.4)
    yield Figure("Recorder alone: CPU a minute", alone_ms, "ms", EXPORTER, cpu_ms[EXPORTER])


def _memory(peak_mib, courier_mib):
    alone_mib = peak_mib["gpueff"]
    total = {**peak_mib, "gpueff": alone_mib + courier_mib}
    yield _beside_peers("Recorder and courier: peak memory", "MiB", total, at_most=0.7)
    yield Figure("Recorder alone: peak memory", alone_mib, "MiB", EXPORTER, peak_mib[EXPORTER])


def _beside_peers(what, unit, values, **limit):
    note = f"gpustat: {number(values['gpustat'])} {unit}"
    return Figure(what, values["gpueff"], unit, EXPORTER, values[EXPORTER], note=note, **limit)
