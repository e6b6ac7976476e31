"""Finds a GPU and the Pythons to use, with the standard library alone, and starts the check."""

import argparse
import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
HAS_TORCH = "import torch; assert torch.cuda.is_available()"
# The project named pynvml once shipped bindings that are too old.
HAS_BINDINGS = (
    "import sys, pynvml; pynvml.NVMLLibraryMismatchError, pynvml.nvmlGpmSampleGet; "
    "assert sys.version_info >= (3, 10)"
)


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python3 -m tests.rigs.check_gpu",
        description="Record loads of known duty cycle and memory on this machine's GPU.",
    )
    add = parser.add_argument
    add("--python", help="a Python that has PyTorch (default: this one, else one on PATH)")
    add("--seconds", type=float, default=20, help="the length of each load (default: 20)")
    add("--pairs", type=int, default=14, help="timings with and without recorder (default: 14)")
    add("--interval", type=float, default=5, help="the recorder's interval (default: 5)")
    add("--load", metavar="MODULE", help="a module that makes the loads in PyTorch's place")
    arguments = parser.parse_args()
    if arguments.pairs < 2 or arguments.seconds < 1 or not 0.1 <= arguments.interval <= 10:
        parser.error("it needs at least 2 pairs and 1 second, and an interval from 0.1 to 10")
    return arguments


def why_no_gpu():
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return "NVIDIA's library libnvidia-ml.so.1 is not installed"
    if code := library.nvmlInit_v2():
        return f"the NVIDIA driver does not answer (NVML error {code})"
    count = ctypes.c_uint()
    library.nvmlDeviceGetCount_v2(ctypes.byref(count))
    library.nvmlShutdown()
    return None if count.value else "the NVIDIA driver shows none"


def passes(python, test):
    try:
        return not subprocess.run([python, "-c", test], capture_output=True).returncode
    except OSError:
        return False


def python_with(package, test, first=None):
    """A Python that passes the test: one that is there already, else a venv of our own."""
    venv = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpueff/check-gpu")
    ours, clones = str(venv / "bin/python"), str(ROOT / ".venv/bin/python")
    on_path = (shutil.which("python3", path=folder) for folder in os.get_exec_path())
    for python in dict.fromkeys(filter(None, (first, sys.executable, *on_path, clones, ours))):
        if passes(python, test):
            return python
    print(f"Installing {package} into {venv}", flush=True)
    steps = [sys.executable, "-m", "venv", venv], [ours, "-m", "pip", "install", "-q", package]
    if any(subprocess.run(step).returncode for step in steps) or not passes(ours, test):
        sys.exit(f"check-gpu: no working {package} could be installed; name a Python with --python")
    return ours


def main():
    arguments = parse_arguments()
    if reason := why_no_gpu():
        sys.exit(f"check-gpu: there is no GPU to check: {reason}")
    if arguments.python and not arguments.load and not passes(arguments.python, HAS_TORCH):
        sys.exit(f"check-gpu: {arguments.python} has no PyTorch that sees a GPU")
    load_python = arguments.python or (
        sys.executable if arguments.load else python_with("torch", HAS_TORCH)
    )
    python = python_with("nvidia-ml-py", HAS_BINDINGS, first=load_python)
    plan = (arguments.seconds, arguments.pairs, arguments.interval)
    python, load_python = (os.path.abspath(shutil.which(p) or p) for p in (python, load_python))
    load = (load_python, arguments.load or "tests.rigs.check_gpu.torch_load")
    os.chdir(ROOT)
    os.execv(python, [python, "-m", "tests.rigs.check_gpu.check", *map(str, plan), *load])


if __name__ == "__main__":
    main()
