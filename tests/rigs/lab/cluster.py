"""Starts, stops and queries Slurm's daemons in a sandbox."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.rigs.lab import nvidia, slurm_conf
from tests.rigs.lab.sandbox import UNSHARE, LabError, Sandbox, why_no_sandbox

DEBIAN = Path("/usr")
MUNGE_KEY = "/etc/lab-munge.key"
ACCOUNTS = {"alice": "physics", "bob": "biology"}
LOG_NOISE = re.compile(r"pmix|http_parser|^slurmd: (?!fatal)|\[Note\]")
MARIADB_OPTIONS = (
    "--no-defaults",
    "--innodb-log-file-size=8M",
    "--innodb-buffer-pool-size=32M",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-use-native-aio=0",
    "--tmpdir=/run",  # In /tmp, one lab's server would remove the temporary tables of another's.
    "--loose-innodb-snapshot-isolation=OFF",  # On from MariaDB 11.6, and fatal to slurmdbd.
)


def slurm_prefix():
    return Path(os.environ.get("GPUEFF_LAB_SLURM_PREFIX") or DEBIAN)


@functools.cache
def slurm_version():
    """Such as (22, 5)."""
    apart = UNSHARE if os.geteuid() == 0 else []
    output = subprocess.check_output([*apart, slurm_prefix() / "sbin/slurmctld", "-V"], text=True)
    return tuple(map(int, output.split()[-1].split(".")[:2]))


@functools.cache
def why_no_lab():
    """The reason why this machine cannot run the lab, or None."""
    slurm = [f"{slurm_prefix()}/sbin/{name}" for name in ("slurmctld", "slurmd", "slurmdbd")]
    programs = [*slurm, "/usr/sbin/munged", "/usr/sbin/mariadbd", "ip", "cc"]
    missing = [program for program in programs if not shutil.which(program)]
    return f"{missing[0]} is not installed" if missing else why_no_sandbox()


class Cluster(Sandbox):
    def __init__(self, site):
        super().__init__()
        self.site = site
        self._sites = (site, *site.neighbours)
        self.nodes = {n.name: n for each in self._sites for n in each.nodes if n.started}
        self._site_of = {node.name: each for each in self._sites for node in each.nodes}
        self._site_of |= {each.controller: each for each in self._sites}
        self._daemons = {}
        self._machines = {}
        prefix = slurm_prefix()
        self.env["PATH"] = f"{self.root}/bin:{prefix}/bin:{prefix}/sbin:{self.env['PATH']}"

    def conf_path(self, name="slurm.conf", cluster=None):
        """A file of Slurm's configuration, which each host sees in /etc/slurm."""
        return self.root / "slurm" / (cluster or self.site.cluster) / name

    def machine(self, node):
        """The node's stand-in for NVML."""
        return self._machines[node]

    def boot_host(self, host):
        super().boot_host(host)
        self._equip(host)

    def _equip(self, host):
        site, node = self._site_of.get(host, self.site), self.nodes.get(host)
        # A munged per host: one for all would refuse a second node's credential as replayed.
        munged = f"munged -f --key-file={MUNGE_KEY} --log-file=/run/munge/log --seed-file=/run/seed"
        commands = ["install -d -o slurm /run/slurm", "mkdir -p /run/munge", munged]
        if not (node and site.configless):
            commands.append(f"mount --bind {self.conf_path('', site.cluster)} /etc/slurm")
        if node:
            commands += nvidia.boot_commands(node, self._machines.get(host))
        self.run(" && ".join(commands), host=host)

    def start_cluster(self):
        """Boot every host and start every daemon but slurmd."""
        for number, site in enumerate(self._sites):
            self._write_configuration(site, number)
        (self.root / "spool").mkdir()
        self.run(f"umask 077; head -c 128 /dev/urandom > {MUNGE_KEY}", host=None)
        for node in self.nodes.values():
            if node.gpus:
                self._machines[node.name] = nvidia.make_machine(self.root, node)
        controllers = (site.controller for site in self._sites)
        for host in dict.fromkeys(["admin", "login", *controllers, *self.nodes]):
            self.boot_host(host)
        self._start_mariadb()
        self.start("slurmdbd")
        self._add_accounts()
        self.start(*self._controllers())

    def _controllers(self):
        return ["slurmctld", *(f"slurmctld-{site.cluster}" for site in self.site.neighbours)]

    def _write_configuration(self, site, number):
        files = {
            "slurm.conf": slurm_conf.slurm_conf(site, number, self.root, slurm_prefix() == DEBIAN),
            "gres.conf": slurm_conf.gres_conf(site),
            "slurmdbd.conf": slurm_conf.slurmdbd_conf(site),
            "plugstack.conf": "",
        }
        if site.cgroup_conf:
            files["cgroup.conf"] = "".join(f"{line}\n" for line in site.cgroup_conf)
        elif slurm_version() >= (24, 5):
            files["cgroup.conf"] = "CgroupPlugin=disabled\n"
        self.conf_path("", site.cluster).mkdir(parents=True)
        for name, text in files.items():
            self.conf_path(name, site.cluster).write_text(text)
        secret = self.conf_path("slurmdbd.conf", site.cluster)
        secret.chmod(0o600)
        state = self.root / "state" / site.cluster
        state.mkdir(parents=True)
        for path in (secret, state):
            shutil.chown(path, "slurm")

    def _empty_database(self):
        """A cached, freshly initialised MariaDB directory: making one takes seconds."""
        version = self.run("mariadbd --version", host="admin").stdout
        cache = Path.home() / ".cache" / "gpueff-lab"
        cached = cache / f"mariadb-{hashlib.sha256(version.encode()).hexdigest()[:12]}.tar"
        if not cached.exists():
            install = ["mariadb-install-db", *MARIADB_OPTIONS, "--datadir=/run/new", "--user=root"]
            self.run([*install, "--skip-test-db", "--skip-name-resolve"], host="admin")
            self.run(f"tar -cf {self.root}/empty.tar -C /run/new . && rm -r /run/new", host="admin")
            cache.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.move(self.root / "empty.tar", cache / self.root.name), cached)
        return cached

    def _start_mariadb(self):
        data = self.path("/run/mariadb", "admin")
        data.mkdir()
        subprocess.run(["tar", "-xf", self._empty_database(), "-C", data], check=True)
        options = ["--datadir=/run/mariadb", "--socket=/run/mariadb/socket", "--user=root"]
        options += ["--skip-grant-tables", "--skip-name-resolve", "--bind-address=127.0.0.1"]
        self._daemons["mariadb"] = self.spawn(
            ["mariadbd", *MARIADB_OPTIONS, *options], "mariadb", host="admin"
        )
        self._await("mariadb", (data / "socket").exists)

    def _add_accounts(self):
        commands = [f"add cluster {site.cluster}" for site in self._sites]
        for user, account in ACCOUNTS.items():
            commands += [f"add account {account}", f"add user {user} account={account}"]
        if self.site.service_account:
            commands.append("add user gpueff account=root adminlevel=operator")
        for command in (*commands, *self.site.sacctmgr):
            self.run(f"sacctmgr -i {command}", host="admin")

    def _launch(self, name, *options):
        """Start a daemon, and return the test of its being ready."""
        if name == "slurmdbd":
            self._daemons[name] = self.spawn(["slurmdbd", "-D"], name, host="admin")
            return lambda: self._listens(6819) and self._answers("sacctmgr list cluster", "admin")
        if name in self.nodes:
            return self._launch_slurmd(name, *options)
        host = self._sites[self._controllers().index(name)].controller
        self._daemons[name] = self.spawn(["slurmctld", "-D", *options], name, host=host)
        port = slurm_conf.SLURMCTLD_PORT + self._controllers().index(name)
        return lambda: self._listens(port) and self._answers("sinfo", host)

    def _launch_slurmd(self, name, *options):
        site = self._site_of[name]
        if site.configless:
            port = slurm_conf.SLURMCTLD_PORT + self._sites.index(site)
            options += ("--conf-server", f"127.0.0.1:{port}")

        def registration():
            fields = self._answers(["scontrol", "show", "node", name], site.controller) or ""
            return [word for word in fields.split() if word.startswith("SlurmdStartTime=")]

        before = registration()
        self._daemons[name] = self._spawn_slurmd(name, options)
        return lambda: registration() not in ([], before, ["SlurmdStartTime=None"])

    def _spawn_slurmd(self, name, options):
        return self.spawn(["slurmd", "-D", "-N", name, *options], name, host=name)

    def _listens(self, port):
        """Slurm's commands pause for seconds after a refused connection, so look first."""
        return self.run(f"ss -Hltn sport = :{port}", host=None).stdout

    def _answers(self, command, host):
        result = self.run(command, host=host, check=False)
        return None if result.returncode else result.stdout

    def _await(self, name, ready):
        def is_up():
            if not self.alive(self._daemons[name]):
                raise LabError(f"{name} died at its start\n{self.log_tails()}")
            return ready()

        self.wait_for(is_up, f"{name} to start")

    def start(self, *daemons, options=()):
        """Start "slurmdbd", "slurmctld", "slurmctld-CLUSTER", or a slurmd by its node's name."""
        for name, ready in [(name, self._launch(name, *options)) for name in daemons]:
            self._await(name, ready)

    def stop(self, *daemons):
        pids = [self._daemons.pop(name) for name in daemons]
        self.kill(*pids, sig="TERM")
        self.wait_for(lambda: not any(map(self.alive, pids)), f"{daemons} to stop")

    def restart(self, *daemons):
        self.stop(*daemons)
        self.start(*daemons)

    def crash(self, node):
        """Kill all that runs on the node. Its mounts and /run are lost, its disk is kept."""
        self.halt_host(node)
        self._daemons.pop(node, None)
        # As slurmctld would once SlurmdTimeout has passed.
        self._update_node(node, "State=DOWN", "Reason=Not responding")

    def boot(self, node):
        self.boot_host(node)
        self._await(node, self._launch_slurmd(node, "-b"))
        self._update_node(node, "State=RESUME", check=False)  # It may have returned by itself.

    def _update_node(self, node, *changes, check=True):
        update = ["scontrol", "update", f"NodeName={node}", *changes]
        self.run(update, host=self._site_of[node].controller, check=check)

    def reboot(self, node):
        self.crash(node)
        self.boot(node)

    def forget_jobs(self):
        """Start Slurm without its saved state, so that job ids begin at 1 again."""
        self.stop(*self.nodes, *self._controllers())
        self.run("rm -r state/*/job_state* state/*/hash.* spool/*", cwd=self.root)
        self.start(*self._controllers(), options=["-i"])  # Else 26.05 dies of the missing file.
        self.start(*self.nodes)

    def edit_slurm_conf(self, lines):
        """Put `lines` in place of the settings that they name, and restart the daemons."""
        for site in self._sites:
            path = self.conf_path(cluster=site.cluster)
            path.write_text(slurm_conf.with_lines(path.read_text(), lines))
        nodes = [name for name in self.nodes if name in self._daemons]
        self.stop(*nodes, *self._controllers())
        self.start(*self._controllers())
        self.start(*nodes)

    def log_tails(self, lines=12):
        shown = []
        for log in sorted((self.root / "log").iterdir()):
            entries = log.read_text(errors="replace").splitlines()
            telling = [entry for entry in dict.fromkeys(entries) if not LOG_NOISE.search(entry)]
            shown += [f"== {log.name}", *telling[-lines:]]
        return "\n".join(shown)
