"""What /proc tells of a process in the lab."""

import os
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Watched:
    pid: int
    proc: Path

    @classmethod
    def on(cls, lab, host, pid):
        return cls(pid, lab.path(f"/proc/{pid}", host))

    def cpu_s(self):
        """Exact, but only of the threads that it has now."""
        files = self.proc.glob("task/*/schedstat")
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9

    def ticked_cpu_s(self):
        """Coarse, but also of threads that have ended."""
        times = (self.proc / "stat").read_text().rpartition(")")[2].split()[11:13]
        # User and system time are each cut short by half a tick on average.
        return (sum(map(int, times)) + 1) / os.sysconf("SC_CLK_TCK")

    def mib(self, field):
        found = re.search(rf"^{field}:\s*(\d+)", (self.proc / "status").read_text(), re.M)
        return int(found[1]) / 1024 if found else 0
