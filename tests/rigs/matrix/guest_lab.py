"""The lab on a whole, disposable machine, where systemd runs slurmd as production nodes do."""

from pathlib import Path

from tests.rigs.lab import Lab


class GuestLab(Lab):
    """Every host is the guest itself. It changes the machine for good, so one lab per boot."""

    def _open(self):
        return Path("/proc")

    def close(self):
        """The guest's power-off ends it."""

    def _enter(self, host):
        return []

    def path(self, path, host):
        return Path(path)

    def isolate(self, visible):
        Path("/etc/hosts").write_text("127.0.0.1 localhost n1\n")
        self.run("ip address add 127.0.0.2/8 dev lo", host=None)

    def boot_host(self, host):
        if host in self.nodes:
            self._equip(host)

    def _spawn_slurmd(self, name, options):
        Path("/etc/default/slurmd").write_text(f'SLURMD_OPTIONS="-N {name}"\n')
        self.run("systemctl restart slurmd")
        return int(self.run("systemctl show --value -p MainPID slurmd").stdout)

    def log_tails(self, lines=12):
        more = self.run(f"journalctl -n {3 * lines}").stdout
        return f"{super().log_tails(lines)}\n== journal\n{more}"
