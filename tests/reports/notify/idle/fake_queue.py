"""Running jobs without Slurm: their live records, and programs that act as squeue and scancel."""

import contextlib
import copy
import json
import sys
import threading
import time

from gpueff.base.files import write_atomically
from gpueff.model.codec import encode
from gpueff.spool.names import LIVE, live_name
from gpueff.spool.shared import SharedDirectory
from tests.reports.notify.mail_site import HOUR
from tests.rigs.builders import make_gpu
from tests.rigs.lab.install import write_program

_PROGRAM = f"""#!{sys.executable} -S
import json, os, sys, time
os.chdir(os.path.dirname(sys.argv[0]))
if sys.argv[0].endswith("scancel"):
    print(sys.argv[-1], file=open("cancelled", "a"))
    sys.exit()
layout = next(word for word in sys.argv if word.startswith("--Format=")).partition("=")[2]
last_check = any(word.startswith("--user=") for word in sys.argv)
for row in json.load(open("queue.json")):
    row.update(row["at_last_check"] if last_check else {{}})
    row["TimeUsed"] = "%d:%d" % divmod(time.time() - row["StartTime"] - row["suspended_s"], 60)
    if row["JobArrayID"] not in open("cancelled").read().split():
        print(*(f"{{row[f.split(':')[0]]}}{{f.split(':')[1]}}" for f in layout.split(",")), sep="")
"""


class Queue:
    def __init__(self, site):
        self._site, self._shared = site, SharedDirectory(site.settings)
        self._rows, self.runs = [], []
        self.worked_at = {}  # Job id: when its GPU last did something.
        self.silent_nodes = set()
        self.mem_mib = 500
        self.clock_ahead_s = {}  # By node.
        site.file("cancelled", "")
        for name in ("squeue", "scancel"):
            write_program(site.root / name, _PROGRAM)

    @property
    def cancelled(self):
        return (self._site.root / "cancelled").read_text().split()

    def start(self, hours=3, at_last_check=None, **job):
        """A job that has been idle since it began, `hours` ago."""
        run = self._site.run(hours=hours, ago_s=0, end=None, **job)
        job = run.job
        names = {"JobID": job.job_id_raw, "JobArrayID": job.job_id, "Name": job.name}
        owner = {"UserName": job.user, "UserID": job.uid, "Account": job.account, "QOS": job.qos}
        place = {"Partition": job.partition, "NodeList": ",".join(job.nodes)}
        rest = {"StartTime": job.start, "tres-alloc": f"gres/gpu={len(job.nodes)}"}
        rest["suspended_s"] = 0
        self._rows.append({**names, **owner, **place, **rest, "at_last_check": at_last_check or {}})
        self._site.file("queue.json", json.dumps(self._rows))
        self.runs.append(run)
        self.report()
        return run

    def suspend_all(self, seconds):
        """As if each job had been suspended for that much longer, and ran again."""
        for row in self._rows:
            row["suspended_s"] += seconds
        self._site.file("queue.json", json.dumps(self._rows))

    def report(self, ago_s=0):
        for run in self.runs:
            job, record = run.job, copy.copy(run.records[0])
            record.elapsed_s = time.time() - ago_s - job.start
            busy_s = self.worked_at.get(job.job_id, job.start) - job.start
            phases = [(busy_s, 50, 500)] if busy_s else []
            record.gpus = [make_gpu(*phases, (record.elapsed_s - busy_s, 0, self.mem_mib))]
            for record.node in set(job.nodes) - self.silent_nodes:
                record.start = job.start + self.clock_ahead_s.get(record.node, 0)
                name = live_name(job.cluster, job.job_id_raw, record.node)
                write_atomically(self._shared.path(LIVE, name), encode(record))

    @contextlib.contextmanager
    def reporting(self, change=lambda: None):
        """New records come, as they would, only after a pass has begun to wait for them."""
        done, lock = threading.Event(), self._site.root / "gpueff.db.cancel.lock"
        lock.unlink(missing_ok=True)

        def keep_reporting():
            while not done.wait(0.1):
                if lock.exists():
                    change()
                    self.report()

        thread = threading.Thread(target=keep_reporting)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def let_warning_expire(self):
        self._site.age_mail(2 * HOUR)
