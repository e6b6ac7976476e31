"""The lab on a whole, disposable machine, where systemd runs slurmd as production nodes do."""

from pathlib import Path

import pytest

from tests.rigs.lab import Lab
from tests.rigs.lab.cluster import MUNGE_KEY

CGROUP_PLUGINS = (
    "ProctrackType=proctrack/cgroup",
    "TaskPlugin=task/cgroup",
    "JobAcctGatherType=jobacct_gather/cgroup",
    "JobAcctGatherFrequency=task=30",
)
CONSTRAINTS = ("ConstrainDevices=yes", "ConstrainRAMSpace=yes")
# A munged of its own, because one for both nodes would refuse a credential as replayed.
SECOND_NODE = """
hostname {name}
mount --bind {gpus} /run/nvml-standin
mount --bind {gpus}/proc-gpus /proc/driver/nvidia/gpus
mount -t tmpfs pidfile /run/slurm
mount -t tmpfs munge /run/munge
munged -f --key-file={key} --log-file=/run/munge/log --seed-file=/run/munge/seed
exec slurmd -D -N {name}
"""


class GuestLab(Lab):
    """Every host is the guest itself, but for a second node's name, munged and GPUs.

    It changes the machine for good, so one lab per boot.
    """

    def _open(self):
        if "systemd.wants=gpueff-checks" not in Path("/proc/cmdline").read_text():
            pytest.skip("these change the machine, so they run only in the matrix's guest")
        return Path("/proc")

    def close(self):
        """The guest's power-off ends it."""

    def _enter(self, host):
        return []

    def path(self, path, host):
        return Path(path)

    def isolate(self, visible):
        Path("/etc/hosts").write_text("127.0.0.1 localhost n1 n2 admin login\n")
        self.run("ip address add 127.0.0.2/8 dev lo", host=None)

    def boot_host(self, host):
        if host in self.nodes:
            self.machine(host).quirk("device-cgroup")
        if host == "n1":
            self._equip(host)

    def _spawn_slurmd(self, name, options):
        if name == "n1":
            unit = "slurmd"
            Path("/etc/default/slurmd").write_text(f'SLURMD_OPTIONS="-N {name}"\n')
            self.run("systemctl restart slurmd")
        else:
            unit = f"slurmd-{name}"
            gpus = self.machine(name).directory
            script = SECOND_NODE.format(name=name, gpus=gpus, key=MUNGE_KEY)
            service = ["systemd-run", f"--unit={unit}", "--property=Delegate=yes"]
            self.run([*service, "unshare", "--mount", "--uts", "sh", "-ec", script])
        return int(self.run(f"systemctl show --value -p MainPID {unit}").stdout)

    def log_tails(self, lines=12):
        more = self.run(f"journalctl -n {3 * lines}").stdout
        return f"{super().log_tails(lines)}\n== journal\n{more}"
