"""A real job's recorder beside nvitop-exporter and gpustat, all watching 8 busy GPUs at once."""

import contextlib
import time

from slurm_hooks.config.recording import Recorder
from tests.bench.figures import Figure, number
from tests.bench.watched import Watched
from tests.lab import Node
from tests.standin import A100

GPU_COUNT = 8
EXPORTER = "nvitop-exporter"
# Seconds into the job. Polls come at their usual rate by then, and the first shipper at 60.
WINDOW_S = (20, 140)
ONCE_PER_GPU_AND_POLL = "nvmlDeviceGetPowerUsage"


def full_node(name):
    return Node(name, f"gpu:a100:{GPU_COUNT}", gpus=[A100()] * GPU_COUNT)


def measure(bench):
    # Counting calls costs CPU time, so it has a node of its own.
    with bench.lab(full_node("timed"), full_node("counted")) as lab:
        _earlier_job(lab)
        lab.machine("counted").count_calls()
        counted, timed = (_start(bench, lab, node) for node in ("counted", "timed"))
        time.sleep(WINDOW_S[0])
        lab.machine("counted").count_calls()
        before_s = {name: process.cpu_s() for name, process in timed.items()}
        shipper_cpu_s, shipper_mib = _follow_shipper(timed["gpueff"], WINDOW_S[1] - WINDOW_S[0])
        minutes = (WINDOW_S[1] - WINDOW_S[0]) / 60
        cpu_ms = {name: 1000 * (p.cpu_s() - before_s[name]) / minutes for name, p in timed.items()}
        peak_mib = {name: process.mib("VmHWM") for name, process in timed.items()}
        calls = {name: lab.machine("counted").calls(p.pid) for name, p in counted.items()}
    yield from _cpu(cpu_ms, 1000 * shipper_cpu_s)
    yield from _memory(peak_mib, shipper_mib)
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
    lab.wait_running(job)
    (recorder,) = lab.wait_for(
        lambda: [p.pid for p in lab.processes(node) if "slurm_hooks.node.recorder" in p.command]
    )
    interval = ["--interval", Recorder.interval_s]
    # It probes for a route to the outside as it starts; the lab's network has only loopback.
    exporter = [bench.peers / EXPORTER, *interval, "--hostname", node, "--bind", "127.0.0.1"]
    exporter += ["--port", 8000 + list(lab.nodes).index(node)]
    pids = {
        "gpueff": recorder,
        EXPORTER: lab.spawn(exporter, f"exporter-{node}", host=node),
        "gpustat": lab.spawn([bench.peers / "gpustat", *interval], f"gpustat-{node}", host=node),
    }
    return {name: Watched.on(lab, node, pid) for name, pid in pids.items()}


def _follow_shipper(recorder, seconds):
    """The CPU time of the one that starts meanwhile, and the most memory that it adds.

    That is its anonymous memory: Python's and libc's pages are the recorder's too.
    """
    until_s, peak_mib = time.monotonic() + seconds, 0
    while time.monotonic() < until_s:
        running = []
        with contextlib.suppress(OSError):
            for timeout in recorder.children():
                running = timeout.children()
                for shipper in running:
                    peak_mib = max(peak_mib, timeout.mib("RssAnon") + shipper.mib("RssAnon"))
        time.sleep(0.001 if running else 0.02)
    if not peak_mib:
        raise RuntimeError("no shipper was seen under the recorder's `timeout`")
    (timeout,) = recorder.children()
    return timeout.cpu_s() + timeout.ticked_cpu_s(children=True), peak_mib


def _cpu(cpu_ms, shipper_ms):
    alone_ms = cpu_ms["gpueff"]
    total = {**cpu_ms, "gpueff": alone_ms + shipper_ms * 60 / Recorder.live_interval_s}
    yield _beside_peers("Recorder and shipper: CPU a minute", "ms", total, at_most=0.4)
    yield Figure("Recorder alone: CPU a minute", alone_ms, "ms", EXPORTER, cpu_ms[EXPORTER])


def _memory(peak_mib, shipper_mib):
    alone_mib = peak_mib["gpueff"]
    total = {**peak_mib, "gpueff": alone_mib + shipper_mib}
    yield _beside_peers("Recorder and shipper: peak memory", "MiB", total, at_most=0.7)
    yield Figure("Recorder alone: peak memory", alone_mib, "MiB", EXPORTER, peak_mib[EXPORTER])


def _beside_peers(what, unit, values, **limit):
    note = f"gpustat: {number(values['gpustat'])} {unit}"
    return Figure(what, values["gpueff"], unit, EXPORTER, values[EXPORTER], note=note, **limit)
