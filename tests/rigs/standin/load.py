"""gpu-load: what a job runs to use its stand-in GPUs."""

import argparse
import os
import signal
import sys
import time

from .loads import read_log
from .machine import Machine

RENEW_S = 0.2
ENGINES = ("decoder", "encoder", "jpeg")


def burst(text):
    on_s, off_s = map(float, text.split(","))
    return on_s, off_s


def parse_arguments():
    parser = argparse.ArgumentParser(prog="gpu-load", description="Use this job's simulated GPUs.")
    add = parser.add_argument
    add("--util", type=float, default=100, help="busy share in percent (default: 100)")
    add("--mem-mib", type=float, default=1024, help="memory held (default: 1024)")
    add("--power-w", type=float, help="the card's draw while busy (default: follows --util)")
    add("--seconds", type=float, help="how long (default: until stopped, or the replay's end)")
    add("--burst", type=burst, metavar="ON_S,OFF_S", help="work and rest in turns")
    add("--replay", metavar="FILE", help="follow a log from nvidia-smi --query-gpu --format=csv")
    add("--gpu", type=int, action="append", metavar="N", help="the job's Nth GPU (default: all)")
    add("--kind", choices=["compute", "graphics", "mps"], default="compute", help="type of process")
    for engine in ENGINES:
        add(f"--{engine}", type=float, default=0, help="this engine's busy share in percent")
    add("--sm-share", type=float, default=0.8, help="SM activity over --util (default: 0.8)")
    add("--managed-mib", type=float, default=0, help="the part of the memory that is managed")
    add("--constrained", action="store_true", help="see only cards that the cgroup leaves open")
    return parser.parse_args()


def visible_devices(machine, constrained):
    """As in CUDA, an unset variable shows every GPU and an empty one none."""
    positions = machine.positions
    if constrained:
        positions = [gpu for gpu in positions if os.access(f"/dev/nvidia{gpu.minor}", os.R_OK)]
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return positions
    by_name = {str(number): device for number, device in enumerate(positions)}
    return [by_name.get(name) or machine.device(name) for name in listed.split(",") if name]


def start_loads(arguments):
    machine = Machine.open()
    devices = visible_devices(machine, arguments.constrained)
    numbers = arguments.gpu or range(len(devices))
    if not numbers or not all(0 <= number < len(devices) for number in numbers):
        raise ValueError(f"no such GPU: this job has {len(devices)}, numbered from 0")
    # Unlike getpid, /proc gives the outer pid under `unshare --pid`, as the driver would.
    options = {"pid": int(os.readlink("/proc/self")), "leased": True}
    options |= {"seconds": arguments.seconds, "kind": arguments.kind}
    options |= {name: getattr(arguments, name) for name in (*ENGINES, "sm_share", "managed_mib")}
    if arguments.replay:
        rows = read_log(arguments.replay)
        return [machine.replay(devices[number], rows, **options) for number in numbers]
    use = arguments.util, arguments.mem_mib, arguments.power_w
    return [machine.load(devices[n], *use, burst=arguments.burst, **options) for n in numbers]


def main():
    try:
        loads = start_loads(parse_arguments())
    except (OSError, ValueError) as error:
        sys.exit(f"gpu-load: {error}")

    def renew():
        for load in loads:
            load.lease.renew()

    def die(number, _frame):
        # Of the signal itself, so that Slurm sees what it would of a real program.
        renew()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        sys.exit(128 + number)  # A container's pid 1 outlives its own signal.

    signal.signal(signal.SIGTERM, die)
    signal.signal(signal.SIGINT, die)
    while (left_s := loads[-1].end_s - time.monotonic()) > 0:
        time.sleep(min(left_s, RENEW_S))
        renew()
    renew()


if __name__ == "__main__":
    main()
