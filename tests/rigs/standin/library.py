"""Compiles the stand-in."""

import fcntl
import hashlib
import re
import subprocess
from pathlib import Path

LIBRARY = "libnvidia-ml.so.1"
SOURCES = Path(__file__).with_name("c")
FLAGS = ["-shared", "-fPIC", "-O2", "-Wall", "-Werror", "-pthread", f"-Wl,-soname,{LIBRARY}"]

# What driver 470, the K80's last, lacks. Each entry is the start of symbols' names.
DRIVER_470_LACKS = (
    "nvmlDeviceGetMemoryInfo_v2",
    "nvmlDeviceGetComputeRunningProcesses_v3",
    "nvmlDeviceGetGraphicsRunningProcesses_v3",
    "nvmlDeviceGetMPSComputeRunningProcesses_v3",
    "nvmlDeviceGetCurrentClocksEventReasons",
    "nvmlDeviceGetDriverModel_v2",
    "nvmlDeviceGetTemperatureV",
    "nvmlDeviceGetJpgUtilization",
    "nvmlDeviceGetNumaNodeId",
    "nvmlDeviceGetProcessesUtilizationInfo",
    "nvmlGpm",
)


def symbols(prefix):
    """The functions whose names start so. None is an error, or a typo would test nothing."""
    text = "".join(path.read_text() for path in SOURCES.glob("*.c"))
    found = sorted({name for name in re.findall(r"\bnvml\w+", text) if name.startswith(prefix)})
    if not found:
        raise ValueError(f"the stand-in has no function that starts with {prefix!r}")
    return found


def build(directory, without=()):
    """Return the directory that holds the library: `directory`, or with `without` one below it."""
    hidden = "".join(f"{name};" for prefix in sorted(without) for name in symbols(prefix))
    directory = Path(directory, f"without-{_digest(hidden)}" if hidden else "").absolute()
    directory.mkdir(parents=True, exist_ok=True)
    digest = _digest(str([FLAGS, *(path.read_text() for path in sorted(SOURCES.iterdir()))]))
    with open(directory / "source-hash", "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != digest or not (directory / LIBRARY).exists():
            _compile(directory, hidden)
            stamp.truncate(0)
            stamp.write(digest)
    return directory


def _compile(directory, hidden):
    exports, fresh = directory / "exports.map", directory / "fresh"
    exports.write_text(f"{{ global: nvml*; local: {hidden} *; }};\n")
    command = ["cc", *FLAGS, f"-Wl,--version-script={exports}", *sorted(SOURCES.glob("*.c"))]
    subprocess.run([*command, "-o", fresh], check=True)
    fresh.chmod(0o755)
    fresh.replace(directory / LIBRARY)


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]
