"""Runs probes/fast_recording.py over a stand-in machine."""

import json
import subprocess

from tests.rigs.bench.bench import PROBES
from tests.rigs.standin import build


def record_fast(bench, probe, machine, start_s, seconds):
    """What the probe prints. Of `bench`, it needs only `python` and `scratch`."""
    shim = bench.scratch / "skip_time.so"
    if not shim.exists():
        compiler = ["cc", "-shared", "-fPIC", "-O2", "-Wall", "-Werror"]
        subprocess.run([*compiler, PROBES / "skip_time.c", "-ldl", "-o", shim], check=True)
    env = {
        "LD_PRELOAD": shim,
        "LD_LIBRARY_PATH": build(bench.scratch / "standin"),
        "NVML_STANDIN_DIR": machine.directory,
    }
    command = [bench.python, "-I", PROBES / "fast_recording.py", probe, str(start_s), str(seconds)]
    return json.loads(subprocess.check_output(command, env=env))
