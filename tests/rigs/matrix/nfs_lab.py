"""The guest's lab in the cluster layout, on the kernel's NFS server over loopback."""

import contextlib
import shutil
from pathlib import Path

from tests.rigs.matrix.guest_lab import GuestLab

# After a restart the server takes no new opens or locks for its grace time, by default 90 s.
SERVER_CONF = "[nfsd]\ngrace-time=10\nlease-time=10\n"
OTHER_HOSTS = ("admin", "login")
OTHER_HOST = """
hostname {name}
mkdir -p {disk} /var/lib/gpueff
mount --bind {disk} /var/lib/gpueff
mount --bind {conf} /etc/slurm
exec sleep infinity
"""


class NfsLab(GuestLab):
    """Each host has a mount of its own, and so its own caches. The node is the guest itself."""

    def __init__(self, site, version):
        super().__init__(site)
        self.version = version
        self.has_acls = version == "3"
        self.nfs = self.root / "nfs"
        self.shared = self.nfs / "gpueff"
        self.nfs_home = self.nfs / "alice"
        self.export = Path("/srv/nfs")  # What the hosts see as `nfs`, on the server's disk.
        self._namespaces = {}

    def _enter(self, host):
        pid = self._namespaces.get(host)
        return ["nsenter", f"--target={pid}", "--mount", "--uts"] if pid else []

    def boot_host(self, host):
        super().boot_host(host)
        if host in OTHER_HOSTS:
            disk = self.root / "hosts" / host
            script = OTHER_HOST.format(name=host, disk=disk, conf=self.conf_path(""))
            pid = self.spawn(["unshare", "--mount", "--uts", "sh", "-ec", script], host, host=None)
            self.wait_for(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n", host)
            self._namespaces[host] = pid

    def _set_up_gpueff(self):
        self._start_server()
        self.nfs.mkdir()
        mount = ["mount", "-t", "nfs", "-o", f"vers={self.version},hard,nosharecache"]
        for host in (*OTHER_HOSTS, *self.nodes):
            self.run([*mount, f"127.0.0.1:{self.export}", self.nfs], host=host)
        super()._set_up_gpueff()

    def _start_server(self):
        owners = {self.shared.name: "gpueff", self.nfs_home.name: "alice", "backups": "nobody"}
        for folder, owner in owners.items():
            (self.export / folder).mkdir(parents=True)
            shutil.chown(self.export / folder, owner)
        options = "rw,sync,root_squash,no_subtree_check"
        Path("/etc/exports").write_text(f"{self.export} 127.0.0.1({options})\n")
        with open("/etc/nfs.conf", "a") as conf:
            conf.write(SERVER_CONF)
        self.run("systemctl restart nfs-server", host=None)

    @contextlib.contextmanager
    def server_away(self):
        """Whatever needs the server meanwhile waits in the kernel, as the mounts are hard."""
        self.run("systemctl stop nfs-server", host=None)
        try:
            yield
        finally:
            self.run("systemctl start nfs-server", host=None)

    def path(self, path, host):
        path = Path(path)
        if host in OTHER_HOSTS and path.is_relative_to("/var/lib/gpueff"):
            return self.root / "hosts" / host / path.relative_to("/var/lib/gpueff")
        return path

    def log_tails(self, lines=12):
        logs = self.run(f"tail -n {lines} /var/lib/gpueff/local/*/*.log", host=None, check=False)
        return f"{super().log_tails(lines)}\n== the node's log\n{logs.stdout}"
