"""A Debian release in a directory, with its Slurm and the project's Python libraries."""

import hashlib
import shutil
import subprocess
from pathlib import Path

from tests.rigs.lab.install import CHECKOUT

CACHE = Path.home() / ".cache" / "gpueff-matrix"
OLDEST_SUITE = "bookworm"
PYTHON = "/opt/venv/bin/python"
GUEST_PACKAGES = ["dbus", "linux-image-cloud-amd64", "nfs-kernel-server", "systemd-sysv", "udev"]
PACKAGE_LIST = CHECKOUT / "tests" / "system-packages.txt"
REQUIREMENTS = CHECKOUT / "requirements-dev.txt"
# What the tree needs of this machine to reach the same package sources.
BORROWED_FILES = ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt")

# Not chroot: a process that enters one of the lab's mount namespaces would leave a chroot.
ENTER = """
tree=$1 checkout=$2; shift 2
mount --bind "$tree" "$tree"
mount -t proc proc "$tree/proc"
mount --rbind /dev "$tree/dev"
mount --rbind /sys "$tree/sys"
for path in "$checkout" "${checkout%/*}/shared"; do
    [ ! -d "$path" ] || { mkdir -p "$tree$path"; mount --bind -o ro "$path" "$tree$path"; }
done
cd "$tree"
pivot_root . .
umount -l .
cd "$checkout"
PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 TMPDIR=/tmp "$@"
"""


class Tree:
    def __init__(self, suite):
        self.suite = suite
        self.path = CACHE / suite
        self.stamp = self.path / "prepared"

    def run(self, *command, check=True, log=None):
        """Run a command in the tree, in a read-only view of the checkout."""
        unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
        script = ["sh", "-euc", ENTER, "enter", self.path, CHECKOUT]
        argv = [*unshare, *script, *command]
        return subprocess.run(argv, check=check, stdout=log, stderr=log).returncode

    def prepare(self):
        """Build the tree, or bring it up to date with the lists of packages."""
        lists = (PACKAGE_LIST.read_text(), REQUIREMENTS.read_text(), *GUEST_PACKAGES)
        wanted = hashlib.sha256("\n".join(lists).encode()).hexdigest()
        if self.stamp.exists() and self.stamp.read_text() == wanted:
            return
        if not self.path.exists():
            self._bootstrap()
        self._borrow_files()
        packages = [line for line in PACKAGE_LIST.read_text().splitlines() if line[:1].isalnum()]
        self.run("packaging/apt-install", "python3-venv", *packages, *GUEST_PACKAGES)
        self.run("systemctl", "--quiet", "disable", "nfs-server")  # Most guests need none.
        self._borrow_files()  # Installing ca-certificates rewrites one.
        self.run("python3", "-m", "venv", Path(PYTHON).parents[1])
        self.run(PYTHON, "-m", "pip", "install", "--quiet", "--requirement", REQUIREMENTS)
        if self.suite != OLDEST_SUITE:
            self._downgrade_mariadb_client()
        self.stamp.write_text(wanted)

    def _downgrade_mariadb_client(self):
        """slurmdbd dies at its first query with libmariadb 11.8.9."""
        oldest = Tree(OLDEST_SUITE)
        oldest.prepare()
        (library,) = oldest.path.glob("usr/lib/*/libmariadb.so.3")
        shutil.copy(library, self.path / "usr/local/lib")
        self.run("ldconfig")

    def _bootstrap(self):
        draft = self.path.with_suffix(".new")
        CACHE.mkdir(parents=True, exist_ok=True)
        # sid's script suits every recent suite, also one that is newer than debootstrap.
        debootstrap = ["debootstrap", "--variant=minbase", self.suite, draft, "", "sid"]
        subprocess.run(["unshare", "--mount", *debootstrap], check=True)
        draft.rename(self.path)

    def _borrow_files(self):
        for name in filter(Path.exists, map(Path, BORROWED_FILES)):
            target = self.path / name.relative_to("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy(name, target)
