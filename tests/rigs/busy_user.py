"""A site with one user who has many runs, as the collector leaves it, and a sacct that has them."""

import os
import sys
import time
from pathlib import Path

from gpueff.admin.long_lists import renew_long_lists
from gpueff.collector.histories import advance_histories
from gpueff.collector.merge import Merger
from gpueff.model.workload import script_workload
from gpueff.settings.load import PREFIX_MARKER, load_settings
from gpueff.slurm.sacct import BRIEF_FIELDS, FIELDS
from gpueff.spool.names import ARCHIVE, INBOX
from gpueff.spool.shared import SharedDirectory
from gpueff.standalone.demo.flow import publish
from gpueff.standalone.demo.month import month_inventory
from gpueff.store.database import bookmark, open_database, set_bookmark
from tests.rigs.builders import make_gpu, make_run
from tests.rigs.lab.install import toml_text, write_program

FIRST_ID, USER, UID = 1000, "alice", 2001
_TRES = "billing=4,cpu=4,gres/gpu=1,mem=32768M,node=1"
# It does little but copy a file, so that its own time hardly counts.
_SACCT = """#!{python} -IS
import sys
words = sys.argv[1:]
if "-o" not in words:
    sys.exit("there is no Slurm")
delimiter = next(word[12:] for word in words if word.startswith("--delimiter="))
lines = open("{folder}/" + "fields-%d" % len(words[words.index("-o") + 1].split(",")))
if "-j" in words:
    ids = set(words[words.index("-j") + 1].split(","))
    named = ((line.partition("|")[0], line) for line in lines)
    lines = (line for name, line in named if name in ids or name.partition("_")[0] in ids)
sys.stdout.writelines(line.replace("|", delimiter) for line in lines)
"""


def many_runs(count, is_array):
    """Runs of an hour that ended within the last day: one array, or jobs of ten scripts."""
    gpus = [make_gpu(*[(120, pct + n % 3, 4096 + pct) for n in range(30)]) for pct in (5, 9, 90)]
    cluster, first_start = month_inventory().cluster, int(time.time()) - 86400
    for n in range(count):
        script = "train.sh" if is_array else f"train{n % 10}.sh"
        yield make_run(
            gpus[n % 2 if is_array else n % 10 % 3],
            cluster=cluster,
            job_id=f"{FIRST_ID}_{n}" if is_array else str(FIRST_ID + n),
            job_id_raw=FIRST_ID + n,
            name=script,
            start=first_start + 3 * n,
            workload=script_workload(cluster, UID, f"/home/{USER}/{script}"),
        )


class BusySite:
    def __init__(self, folder):
        self.folder, self.jobs = Path(folder), []
        for name in (ARCHIVE, INBOX):
            os.makedirs(self.folder / "shared" / name)
        (self.folder / PREFIX_MARKER).touch()
        write_program(self.folder / "sacct", _SACCT.format(python=sys.executable, folder=folder))
        self.config = self.folder / "gpueff.toml"
        slurm = {"bin_dir": folder, "conf": self.folder / "slurm.conf", "backend": "commands"}
        self.config.write_text(toml_text({"slurm": slurm, "service": {"account": "nobody-here"}}))
        publish(month_inventory(), self.settings)

    @property
    def settings(self):
        return load_settings(str(self.config))

    def store(self, runs):
        """Puts them in accounting, the archive, the database and their histories."""
        settings, runs = self.settings, list(runs)
        self.account(run.job for run in runs)
        with open_database(settings.paths.database, write=True) as db:
            Merger(settings, db, SharedDirectory(settings), time.time()).store(runs)
            advance_histories(db, settings, lambda *_: None, 600, time.time())

    def account(self, jobs):
        self.jobs += jobs
        without_qos = [name for name in FIELDS if name != "QOS"]
        for fields in (FIELDS, BRIEF_FIELDS, without_qos, (*BRIEF_FIELDS, "QOS")):
            lines = ([known.get(key) or "" for key in fields] for known in map(_fields, self.jobs))
            text = "".join("".join(f"{cell}|" for cell in line) + "\n" for line in lines)
            (self.folder / f"fields-{len(fields)}").write_text(text)

    def renew(self):
        """As many of the collector's passes as its long lists need."""
        with open_database(self.settings.paths.database, write=True) as db:
            set_bookmark(db, "surveyed", now := time.time())
            while bookmark(db, "long lists") != now:
                renew_long_lists(db, self.settings, now)


def _fields(job):
    return {
        "JobID": job.job_id,
        "JobIDRaw": job.job_id_raw,
        "Cluster": job.cluster,
        "User": job.user,
        "UID": job.uid,
        "JobName": job.name,
        "State": job.state,
        "Account": job.account,
        "Partition": job.partition,
        "QOS": "normal",
        "Submit": job.submit,
        "Start": job.start or "Unknown",
        "End": job.end or "Unknown",
        "ElapsedRaw": job.elapsed_s,
        "NodeList": ",".join(job.nodes) or "None assigned",
        "AllocTRES": _TRES if job.start else "",
        "ReqTRES": _TRES,
        "Suspended": "00:00:00",
        "SubmitLine": f"sbatch {job.name}",
        "WorkDir": f"/home/{job.user}",
    }
