"""Private namespaces that hold several pretend hosts, and the way to run commands on them."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PATIENCE_S = 120
UNSHARE = ["unshare", "--pid", "--net", "--mount", "--uts", "--ipc", "--fork", "--kill-child"]
USERS = {"alice": 61001, "bob": 61002, "gpueff": 61003}
SCRIPTS = Path(__file__).parent / "scripts"

# Process 1 reaps orphans and ends when the test process, which holds its stdin, is gone.
# The kernel then kills everything inside.
INIT = "read pid _ < /proc/self/stat; mount -t proc proc /proc; echo $pid; cat > /dev/null; :"


class LabError(Exception):
    """A command failed, or something awaited did not happen."""


@dataclass(frozen=True)
class Process:
    pid: int  # As the lab numbers it.
    host: str | None
    uid: int
    command: str


def wait_for(condition, what=None, timeout_s=PATIENCE_S):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            code = getattr(condition, "__code__", None)
            what = what or (f"{code.co_filename}:{code.co_firstlineno}" if code else condition)
            raise LabError(f"waited {timeout_s} s in vain for {what}")
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.3)
    return value


def _closed_ancestor(path):
    """The first directory above `path` that ordinary users cannot enter."""
    return next((p for p in reversed(path.parents) if not p.stat().st_mode & 0o001), None)


class Sandbox:
    """`root` is a scratch directory with the same path inside and outside."""

    wait_for = staticmethod(wait_for)

    def __init__(self):
        os.umask(0o022)  # The lab's users must be able to read what tests write.
        self.root = Path(tempfile.mkdtemp(prefix="gpueff-lab-", dir="/var/tmp")).resolve()
        self.root.chmod(0o755)
        for name, mode in (("log", 0o755), ("tmp", 0o1777)):
            (self.root / name).mkdir()
            (self.root / name).chmod(mode)
        self.env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
        self._holders = {}  # Per host, the process that keeps its namespaces alive.
        self._proc = self._open()

    def _open(self):
        """Make the namespaces, and return their /proc."""
        self._keeper = subprocess.Popen(
            [
                "sh",
                "-c",
                '"$@"; rm -rf --one-file-system "$0"',
                self.root,
                *UNSHARE,
                "sh",
                "-c",
                INIT,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
            start_new_session=True,
        )
        return Path(f"/proc/{int(self._keeper.stdout.readline())}/root/proc")

    def close(self):
        self._keeper.stdin.close()
        self._keeper.stdout.close()
        self._keeper.wait(PATIENCE_S)

    def isolate(self, visible):
        """Hide the machine's own state. Every user can still reach the paths in `visible`."""
        visible = sorted({path.resolve() for path in (self.root, *visible)})
        covered = {"/var/tmp", "/var/lib", "/var/log", "/var/spool"}
        covered |= {str(top) for path in visible if (top := _closed_ancestor(path))}
        env = {
            "LAB_COVERED": "\n".join(sorted(covered)),
            "LAB_VISIBLE": "\n".join(map(str, visible)),
        }
        self._script("isolate", env=env)

    def add_users(self, names):
        self._script("add-users", self.root, *(f"{name}:{USERS[name]}" for name in names))

    def boot_host(self, host):
        """Give `host` its own name, /run, /dev and /var/lib/gpueff; only the last is on disk."""
        self._holders[host] = int(self._script("boot-host", self.root, host))

    def halt_host(self, host):
        """Kill all that runs on `host`, as a power cut does."""
        holder = self._holders[host]

        def others():
            return [process.pid for process in self.processes(host) if process.pid != holder]

        self.kill(*others(), sig="STOP")  # None may live to report another's death.
        wait_for(lambda: self.kill(*others()) or not others(), f"{host} to halt")
        self.kill(self._holders.pop(host))

    @contextlib.contextmanager
    def remount(self, directory, how, host):
        """On one host, make `directory` "read-only", "full", "missing" or "hanging" for a while."""
        self._script("remount", how, directory, host=host)
        try:
            yield
        finally:
            self._script("remount", "undo", directory, host=host)

    def _script(self, name, *args, host=None, env=None):
        script = (SCRIPTS / name).read_text()
        return self.run(["sh", "-euc", script, name, *args], host=host, env=env).stdout

    def _enter(self, host):
        holder = self._proc / str(self._holders[host] if host else 1)
        namespaces = (f"--{name}={holder}/ns/{name}" for name in ("pid", "net", "uts", "ipc"))
        return ["nsenter", *namespaces, f"--mount={holder}/ns/mnt"]

    def argv(self, command, user="root", host="login", env=None, cwd=None):
        """The command line that runs `command` inside. Host None is the bare sandbox."""
        words = ["sh", "-c", command] if isinstance(command, str) else list(map(str, command))
        home = self.home(user)
        variables = {**self.env, "HOME": home, "USER": user, "LOGNAME": user, **(env or {})}
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        return [
            *self._enter(host),
            *(become if user != "root" else []),
            *("env", "-i", f"--chdir={cwd or (home if host else '/')}"),
            *(f"{name}={value}" for name, value in variables.items() if value is not None),
            *words,
        ]

    def popen(self, command, user="root", host="login", env=None, cwd=None, **options):
        """Start `command` with text pipes, or as `options` for Popen say. It ends with the lab."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        defaults = {**pipes, "encoding": "utf-8", "errors": "replace", "start_new_session": True}
        argv = self.argv(command, user, host, env, cwd)
        return subprocess.Popen(argv, **{**defaults, **options})

    def run(
        self,
        command,
        user="root",
        host="login",
        env=None,
        input=None,
        check=True,
        cwd=None,
        timeout_s=PATIENCE_S,
    ):
        """Run an argument list or a shell string, by default in the user's home."""
        with self.popen(command, user, host, env, cwd) as child:
            try:
                stdout, stderr = child.communicate(input, timeout_s)
            except BaseException:
                os.killpg(child.pid, signal.SIGKILL)
                raise
        if check and child.returncode:
            shown = command if isinstance(command, str) else shlex.join(map(str, command))
            raise LabError(f"exit {child.returncode} from {shown}\n{stdout}{stderr}")
        return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)

    def spawn(self, argv, log, user="root", host="login"):
        """Start a daemon with its output in log/`log`.log, and return its pid in the lab."""
        detach = 'setsid "$@" < /dev/null >> "$0" 2>&1 & echo $!'
        path = self.root / "log" / f"{log}.log"
        path.touch()
        path.chmod(0o666)
        return int(self.run(["sh", "-c", detach, path, *argv], user, host).stdout)

    def kill(self, *pids, sig="KILL"):
        """Signal processes by their pids in the lab; those already gone are no error."""
        self.run(f"kill -s {sig} {' '.join(map(str, pids))}", host=None, check=False)

    def alive(self, pid):
        return (self._proc / str(pid)).exists()

    def processes(self, host=None):
        """All that runs in the lab, or on one host."""
        hosts = {
            os.readlink(self._proc / f"{pid}/ns/uts"): name for name, pid in self._holders.items()
        }
        found = []
        for entry in self._proc.glob("[0-9]*"):
            try:
                command = (entry / "cmdline").read_text(errors="replace").replace("\0", " ")
                where = hosts.get(os.readlink(entry / "ns/uts"))
                found.append(Process(int(entry.name), where, entry.stat().st_uid, command.strip()))
            except OSError:  # It ended meanwhile.
                continue
        return [process for process in found if host in (None, process.host)]

    def home(self, user):
        return self.root / "home" / user

    def path(self, path, host):
        """Where the test process finds what `host` calls `path`."""
        path = Path(path)
        if path.is_relative_to("/var/lib/gpueff"):  # SQLite cannot open a path through /proc.
            return self.root / "hosts" / host / path.relative_to("/var/lib/gpueff")
        return self._proc / f"{self._holders[host]}/root" / path.relative_to("/")


def why_no_sandbox():
    if os.geteuid() != 0:
        return "it needs root"
    if not shutil.which("unshare"):
        return "unshare is not installed"
    probe = subprocess.run([*UNSHARE, "--mount-proc", "true"], capture_output=True, text=True)
    return f"it needs private namespaces ({probe.stderr.strip()})" if probe.returncode else None
