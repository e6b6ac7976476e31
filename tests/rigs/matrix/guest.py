"""Boots a Tree under QEMU, without a network, and runs a file of checks in it."""

import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tests.rigs.lab.install import CHECKOUT
from tests.rigs.matrix.tree import PYTHON

TIME_LIMIT_S = 3600
# A lab changes its guest for good, so each site gets a boot of its own.
CHECKS = {
    "hooks": "guest_checks.py",
    "no-admin": "guest_checks_without_admin.py",
    "nfs-3": "guest_checks_on_nfs.py",
    "nfs-4.2": "guest_checks_on_nfs.py",
}
# The checkout arrives as a tar file on the second disk. Output and status leave by serial ports.
UNIT = f"""\
[Unit]
Wants=dbus.service
After=dbus.service dev-vdb.device
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
Type=oneshot
Environment=HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin
StandardOutput=file:/dev/ttyS1
ExecStart=tar -xf /dev/vdb -C /opt
ExecStart=sh -c 'cd /opt/checkout; {PYTHON} -m pytest @/opt/arguments; echo $$? > /dev/ttyS2'
"""


def image(tree):
    """The path of the tree's disk image, which is made anew if the tree has changed."""
    unit = tree.path / "etc/systemd/system/gpueff-checks.service"
    if not unit.exists() or unit.read_text() != UNIT:
        unit.write_text(UNIT)
    disk = tree.path.with_suffix(".img")
    changed = max(path.stat().st_mtime for path in (unit, tree.stamp))
    if not disk.exists() or disk.stat().st_mtime < changed:
        # A first lab fills the cache of MariaDB's files, which takes minutes under emulation.
        tree.run(PYTHON, "-m", "tests.rigs.lab", "--", "true")
        draft = disk.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", tree.path, draft, "8G"], check=True)
        draft.rename(disk)
    return disk


def _pack_checkout(tree, path, options):
    """With the bytecode of the tree's Python, which an emulated CPU takes minutes to compile."""
    with tempfile.TemporaryDirectory(dir=tree.path / "tmp") as directory:
        opt = Path(directory)
        skip = shutil.ignore_patterns("__pycache__")
        for name in ("etc", "gpueff", "reports", "slurm_hooks", "tests"):
            shutil.copytree(CHECKOUT / name, opt / "checkout" / name, symlinks=True, ignore=skip)
        shutil.copy(CHECKOUT / "pyproject.toml", opt / "checkout")
        tree.run(PYTHON, "-m", "compileall", "-q", Path("/tmp", opt.name))
        (opt / "arguments").write_text("\n".join(["-v", "--tb=short", "--color=no", *options]))
        with tarfile.open(path, "w") as archive:
            for each in opt.iterdir():
                archive.add(each, each.name)


def run_checks(tree, site, cgroup_version, accelerator, options, log):
    """Returns the exit status of pytest, which is given the options and writes to the log."""
    kernel_line = (
        "root=/dev/vda rw console=ttyS0 panic=-1 tsc=reliable systemd.hostname=n1 "
        f"systemd.wants=gpueff-checks.service systemd.setenv=GUEST_SITE={site} "
        f"systemd.unified_cgroup_hierarchy={int(cgroup_version == 2)}"
    )
    with tempfile.TemporaryDirectory() as directory:
        checkout, console, status = (Path(directory, name) for name in ("tar", "console", "status"))
        _pack_checkout(tree, checkout, [*options, f"tests/rigs/matrix/{CHECKS[site]}"])
        qemu = [
            *("qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"),
            *("-accel", accelerator, "-m", "2G", "-smp", "2", "-nic", "none"),
            *("-cpu", "Nehalem"),  # NumPy, which matplotlib loads, needs SSE4.
            *("-kernel", tree.path / "vmlinuz", "-initrd", tree.path / "initrd.img"),
            *("-append", kernel_line),
            *("-drive", f"file={image(tree)},format=raw,if=virtio,snapshot=on"),
            *("-drive", f"file={checkout},format=raw,if=virtio"),
            *("-serial", f"file:{console}", "-serial", "stdio", "-serial", f"file:{status}"),
        ]
        subprocess.run(qemu, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=TIME_LIMIT_S)
        if status.exists() and status.read_text().strip():
            return int(status.read_text())
        if console.exists():
            print(*console.read_text(errors="replace").splitlines()[-40:], sep="\n", file=log)
        return 1
