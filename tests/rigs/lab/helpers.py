"""What the lab's tests ask again and again."""

import contextlib
import json
import sqlite3

import tomli


def load(util=10, mem_mib=4096, seconds=4, more=""):
    duration = f"--seconds {seconds}" if seconds else ""
    return f"gpu-load --util {util} --mem-mib {mem_mib} {duration} {more}"


def util_floor(run, util, seconds, usual):
    """The least mean to expect of a load: `usual`, or less if a slow machine kept the job idle."""
    return min(usual, util * seconds / (run["elapsed_s"] + 1))  # Slurm counts whole seconds.


def codes(run):
    return [finding["code"] for finding in run["findings"]]


def copy_database(source, target):
    """As `sqlite3 SOURCE ".backup TARGET"` does."""
    with (
        contextlib.closing(
            sqlite3.connect(f"{source.as_uri()}?mode=ro", timeout=60, uri=True)
        ) as db,
        contextlib.closing(sqlite3.connect(target)) as copy,
    ):
        db.backup(copy)


def query(lab, sql, *values):
    paths = tomli.loads(lab.config.read_text()).get("paths", {})
    path = lab.prefix / paths.get("database", "gpueff.db")
    if not path.is_relative_to(lab.root):
        path = lab.path(path, "admin")
    with contextlib.closing(
        sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=60, uri=True)
    ) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, values)]


def stored(lab, job_id):
    return query(lab, "SELECT * FROM runs WHERE job_id = ? ORDER BY start", job_id)


def collected(lab, job_id):
    """Runs the collector, as a cluster's timer would, until the job's runs are stored."""

    def rows():
        lab.gpueff("collect", user="root", check=False)
        return stored(lab, job_id)

    return lab.wait_for(rows, f"job {job_id} to be stored")


def finished(lab, job_id):
    """The job's runs as `gpueff --json` gives them, once it has ended and has its comment."""
    lab.wait(job_id)
    lab.comment(job_id)
    return lab.runs(job_id)


def _local_dir(lab):
    return "/var/lib/gpueff/local" if lab.site.several_hosts else lab.prefix / "local"


def local_dir(lab, node):
    return lab.path(f"{_local_dir(lab)}/{node}", node)


def checkpoint(lab, job_id, node="n1"):
    path = f"{_local_dir(lab)}/{node}/jobs/{job_id}/checkpoint.json"
    read = lab.run(["cat", path], host=node, check=False)
    return None if read.returncode else json.loads(read.stdout)


def wait_measured(lab, job_id, seconds=2.0, node="n1"):
    """Until the job's checkpoint covers this long. Gives the seconds that it does cover."""

    def covered_s():
        gpus = (checkpoint(lab, job_id, node) or {}).get("gpus")
        return gpus and gpus[0]["usage"]["covered_s"] >= seconds and gpus[0]["usage"]["covered_s"]

    return lab.wait_for(covered_s, f"{seconds} s of job {job_id} to be measured")


def recorders(lab, node=None):
    return [each for each in lab.gpueff_processes(node) if "gpueff.hook recorder" in each.command]


def held_job(lab, *options, util=50, user="alice", launcher=""):
    """A job that works until `release`, and then prints "finished"."""
    script = f"""
        {launcher} {load(util, seconds=0)} &
        until [ -e release-$SLURM_JOB_ID ]; do sleep 0.1; done
        kill $!
        echo finished
    """
    return lab.sbatch(script, *options, user=user)


def release(lab, job_id, user="alice"):
    (lab.home(user) / f"release-{job_id}").touch()
    lab.wait(job_id)
