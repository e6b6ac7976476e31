"""A real job's recorder beside nvitop-exporter and gpustat, all watching 8 busy GPUs at once."""

import time

from gpueff.settings.recording import Recorder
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
# Seconds into the job. In its first minute of work, memory is also read between polls.
SETTLED_S = 75
WINDOW_S = 120
CALL_S, PROCESS_LIST_S = 0.0002, 0.0045
PROCESS_LISTS = [
    f"nvmlDeviceGet{kind}RunningProcesses" for kind in ("Compute", "Graphics", "MPSCompute")
]
# As on a real site, the recorder has to find its node past a range with the same letters.
OTHER_NODES = Node("timed[001-100]", f"gpu:a100:{GPU_COUNT}", started=False)
ONCE_PER_GPU_AND_POLL = "nvmlDeviceGetPowerUsage"


def full_node(name):
    return Node(name, f"gpu:a100:{GPU_COUNT}", gpus=[A100()] * GPU_COUNT)


def measure(bench):
    # Counting calls costs CPU time, so it has a node of its own.
    with bench.lab(OTHER_NODES, full_node("timed"), full_node("counted")) as lab:
        _earlier_job(lab)
        machine, counter = lab.machine("timed"), lab.machine("counted")
        machine.cost("nvml", CALL_S)
        for call in PROCESS_LISTS:
            machine.cost(call, PROCESS_LIST_S)
        counter.count_calls()
        counted, timed = (_start(bench, lab, node) for node in ("counted", "timed"))
        time.sleep(SETTLED_S)
        first_calls = {name: counter.calls(each.pid).total() for name, each in counted.items()}
        counter.count_calls()
        started_ms = {name: 1000 * each.cpu_s() for name, each in timed.items()}
        time.sleep(WINDOW_S)
        cpu_ms = {
            name: (1000 * each.cpu_s() - started_ms[name]) * 60 / WINDOW_S
            for name, each in timed.items()
        }
        peak_mib = {name: each.mib("VmHWM") for name, each in timed.items()}
        per_poll = {name: _per_poll(counter.calls(each.pid)) for name, each in counted.items()}
        shipper = _time_shipper(bench, lab)
    cpu_ms["gpueff"] += 1000 * shipper.cpu_s * 60 / Recorder.live_interval_s
    yield _beside_peers(f"NVML calls a poll, {GPU_COUNT} busy GPUs", "calls", per_poll, at_most=0.5)
    yield _beside_peers("Recorder and shipper: CPU a minute", "ms", cpu_ms, at_most=0.4)
    yield _beside_peers("Recorder: lasting memory", "MiB", peak_mib, at_most=0.7)
    yield _beside_peers(f"Recorder's start and first {SETTLED_S} s: calls", "calls", first_calls)
    yield _beside_peers(f"Recorder's start and first {SETTLED_S} s: CPU", "ms", started_ms)
    note = f"CPU: {number(1000 * shipper.cpu_s)} ms"
    yield Figure("Shipper, for a moment: peak memory", shipper.peak_mib, "MiB", note=note)


def _per_poll(calls):
    """All calls, also those between polls, over the number of polls."""
    return round(calls.total() * GPU_COUNT / calls[ONCE_PER_GPU_AND_POLL])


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


def _time_shipper(bench, lab):
    """The timing of a shipper that sends the running job's record.

    It is started here, since /proc has a child's time only in steps of 10 ms.
    """
    node = NodeDirectory(LOCAL_DIR, "timed")
    (snapshot,) = (local_dir(lab, node.node) / "snapshots").glob("*.json")
    job = int(snapshot.stem)
    shipper = [bench.python, "-I", "-m", "gpueff.hook", "shipper", lab.config, LOCAL_DIR, node.node]
    commands = {
        "record": ["install", "-m", "644", node.snapshot_path(job), node.live_path(job)],
        "shipper": shipper,
        "sent": ["test", "!", "-e", node.live_path(job)],
    }
    return time_in_turn(commands, 5, lab, host=node.node)["shipper"]


def _beside_peers(what, unit, values, **limit):
    note = f"gpustat: {number(values['gpustat'])} {unit}"
    return Figure(what, values["gpueff"], unit, EXPORTER, values[EXPORTER], note=note, **limit)
