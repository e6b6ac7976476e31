"""Gives a lab node what NVIDIA's driver would: device files, its files in /proc and NVML."""

import functools
import shutil
import tempfile
from pathlib import Path

from tests.rigs import standin

CAPS_DIRECTORY = "/dev/nvidia-caps"


def _cap_minor(gpu_minor, gpu_instance_id):
    """The driver's number for a GPU instance; its compute instances follow it."""
    return 3 + 135 * gpu_minor + 9 * gpu_instance_id


def cap_files(gpu_minor, gpu_instance_id, compute_instance_id=0):
    """The two files that open a slice."""
    first = _cap_minor(gpu_minor, gpu_instance_id)
    return [f"{CAPS_DIRECTORY}/nvidia-cap{n}" for n in (first, first + 1 + compute_instance_id)]


def _device_files(gpus):
    for gpu in gpus:
        yield f"/dev/nvidia{gpu.minor}"
        for part in gpu.slices:
            yield from cap_files(gpu.minor, part.gpu_instance_id, part.compute_instance_id)


def _mig_minors(gpus):
    lines = ["config 1", "monitor 2"]
    for gpu in gpus:
        for instance in range(15):
            name, minor = f"gpu{gpu.minor}/gi{instance}", _cap_minor(gpu.minor, instance)
            lines.append(f"{name}/access {minor}")
            lines += (f"{name}/ci{ci}/access {minor + 1 + ci}" for ci in range(8))
    return "".join(f"{line}\n" for line in lines)


@functools.cache
def _builds():
    return tempfile.TemporaryDirectory(prefix="gpueff-nvml-")


def make_machine(root, node):
    """Write the node's stand-in state and library under `root`."""
    directory = root / "nvml" / node.name
    machine = standin.Machine(directory, node.gpus, node.driver, node.cuda, seed=node.name)
    if node.positions is not None:
        machine.set_positions(node.positions)
    library = standin.build(Path(_builds().name), node.nvml_without) / standin.library.LIBRARY
    (directory / "lib").mkdir()
    shutil.copy(library, directory / "lib")
    (directory / "mig-minors").write_text(_mig_minors(machine.gpus))
    return machine


def boot_commands(node, machine):
    """Shell commands for the node's own mount namespace."""
    commands = []
    for path in {*node.device_files(), *_device_files(machine.gpus if machine else ())}:
        minor = int(path.removeprefix(path.rstrip("0123456789")) or 0)
        major = 235 if path.startswith(CAPS_DIRECTORY) else 195
        commands += [f"mkdir -p {Path(path).parent}", f"mknod -m 666 {path} c {major} {minor}"]
    if machine:
        # Slurm's hooks have no LD_LIBRARY_PATH, so the library must be in the loader's cache.
        commands += [
            "mkdir /run/nvml-standin",
            f"mount --bind {machine.directory} /run/nvml-standin",
            "ldconfig -X -C /run/ld.so.cache /run/nvml-standin/lib",
            "mount --bind /run/ld.so.cache /etc/ld.so.cache",
            "mount -t tmpfs -o mode=755 driver /proc/driver",
            f"install -Dm444 {machine.directory}/mig-minors /proc/driver/nvidia-caps/mig-minors",
            "mkdir -p /proc/driver/nvidia/gpus",
            f"mount --bind {machine.directory}/proc-gpus /proc/driver/nvidia/gpus",
        ]
    return commands
