"""Makes a site whose database holds any number of judged runs. It also runs as a program.

The demo's month goes through the real store and advice once. Its rows are then copied, each time
under new job ids, users and times, which is far faster than judging every copy.
"""

import argparse
import contextlib
import functools
import json
import random
import time
import zlib
from itertools import groupby
from pathlib import Path

from gpueff.collector.verdicts import refresh_verdicts
from gpueff.model.codec import encode
from gpueff.model.record import Timeline
from gpueff.model.workload import named_workload
from gpueff.settings.load import PREFIX_MARKER, load_settings
from gpueff.spool.names import ARCHIVE, INBOX
from gpueff.standalone.demo import month as simulated
from gpueff.standalone.demo.flow import publish
from gpueff.store.database import open_database, transaction
from gpueff.store.runs import save_run
from tests.rigs.lab.install import toml_text, write_program

USERS, ACCOUNTS, DAYS = 2000, 200, 29
_TABLES = ("stored_run", "stored_record", "stored_gpu", "silent_node", "judgement")
# What the triggers would have counted.
_ACCOUNT_DAYS = """INSERT INTO account_day (day, cluster, account, changes)
    SELECT end / 86400, cluster, account, count(*) FROM stored_run GROUP BY 1, 2, 3"""
_PRICES = """\
[cost]
gpu_types = { l4 = 0.4, a100 = 1.5, h100 = 2.8 }
co2_g_per_kwh = 250
"""


def without_slurm(directory):
    """Settings under which Slurm's commands fail. An empty bin_dir would fall back on PATH."""
    for program in ("sacct", "sacctmgr", "scancel", "scontrol", "sinfo", "squeue"):
        write_program(directory / program, "#!/bin/sh\necho there is no Slurm >&2\nexit 1\n")
    slurm = {"bin_dir": directory, "backend": "commands"}
    return toml_text({"slurm": slurm, "service": {"account": "no-such-account"}})


def make_site(directory, count):
    """Gives the path of its gpueff.toml. Job ids count from 1; the runs end evenly up to now."""
    directory, end = Path(directory).absolute(), int(time.time())
    for folder in (ARCHIVE, INBOX):
        (directory / "shared" / folder).mkdir(parents=True)
    (directory / PREFIX_MARKER).touch()
    config = directory / "gpueff.toml"
    config.write_text(without_slurm(directory) + _PRICES)
    settings = load_settings(str(config))
    publish(simulated.month_inventory(), settings)
    with open_database(settings.paths.database, write=True) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("PRAGMA cache_size = -100000")
        jobs = _patterns(db, settings, end)
        chance, made = random.Random(1), 0
        with _bulk_load(db):
            for table in (*_TABLES, "due_history", "account_day"):
                db.execute(f"DELETE FROM {table}")
            while made < count:
                rows = {table: [] for table in _TABLES}
                for job in chance.choices(jobs, k=1000):
                    base_id, user = made + 1, int(USERS * chance.random() ** 2)
                    job_end = end - 1 - (count - made) * DAYS * 86400 // count
                    for pattern in job[: count - made]:
                        made += 1
                        _copy(pattern, rows, made, base_id, user, job_end)
                with transaction(db):  # One for all would make a log as large as the database.
                    _insert(db, rows)
            db.execute(_ACCOUNT_DAYS)
    database = Path(settings.paths.database)
    for path in database.parent.glob(f"{database.name}*"):
        path.chmod(0o644)  # As a pass leaves it on an open site, with its log.
    return config


@contextlib.contextmanager
def _bulk_load(db):
    """Takes the triggers and indexes away, and puts them back afterwards."""
    query = "SELECT type, name, sql FROM sqlite_master WHERE type IN ('trigger', 'index')"
    parts = db.execute(f"{query} AND sql NOT NULL").fetchall()
    for kind, name, _ in parts:
        db.execute(f"DROP {kind} {name}")
    yield
    for *_, definition in parts:
        db.execute(definition)


def _patterns(db, settings, end):
    """Each job of the month as a list of its runs' rows, with the record as a text to fill in."""
    records = {}
    with transaction(db):
        for run in simulated.month(end):
            for gpu in run.gpus:
                gpu.usage.timeline = Timeline()  # Most of a record's bytes; no report reads it.
            run.job.workload = None  # A copy has another user, and so goes by its name.
            records[save_run(db, run)] = _blank_record(run)
    refresh_verdicts(db, settings)
    patterns = []
    for run_id, record in records.items():
        pattern = {"record": record}
        for table in ("stored_run", "stored_gpu", "silent_node", "judgement"):
            query = f"SELECT * FROM {table} WHERE {'id' if table == 'stored_run' else 'run_id'} = ?"
            pattern[table] = [dict(row) for row in db.execute(query, (run_id,))]
        patterns.append(pattern)
    return [list(job) for _, job in groupby(patterns, lambda p: p["stored_run"][0]["base_id"])]


def _blank_record(run):
    content = json.loads(encode(run))
    for part in (content["job"], *content["records"]):
        for key in part.keys() & {"job_id", "job_id_raw", "user", "uid", "account", "start", "end"}:
            part[key] = f"%({key})s"
    text = json.dumps(content, separators=(",", ":"))
    for key in ("job_id_raw", "uid", "start", "end"):
        text = text.replace(f'"%({key})s"', f"%({key})d")
    return text


def _copy(pattern, rows, run_id, base_id, user, end):
    run, judgement = pattern["stored_run"][0], pattern["judgement"][0]
    task = run["job_id"].partition("_")[2]
    run = {
        **run,
        "id": run_id,
        "job_id_raw": run_id,
        "base_id": base_id,
        "job_id": f"{base_id}_{task}" if task else str(run_id),
        "user": f"user{user}",
        "uid": 10_000 + user,
        "account": f"account{user % ACCOUNTS}",
        "start": end - run["elapsed_s"],
        "end": end,
    }
    run["workload"], run["workload_label"] = _workload(run["cluster"], run["uid"], run["name"])
    packer = zlib.compressobj(1, wbits=11, memLevel=4)
    body = packer.compress((pattern["record"] % run).encode()) + packer.flush()
    rows["stored_run"].append(run)
    rows["stored_record"].append({"run_id": run_id, "body": body})
    rows["judgement"].append({**judgement, "run_id": run_id, "array_id": base_id if task else None})
    for table in ("stored_gpu", "silent_node"):
        rows[table] += [{**row, "run_id": run_id} for row in pattern[table]]


@functools.cache
def _workload(cluster, uid, name):
    workload = named_workload(cluster, uid, name)
    return (workload.key, workload.label) if workload else (None, None)


def _insert(db, rows):
    for table, made in rows.items():
        if made:
            marks = ", ".join("?" * len(made[0]))
            statement = f"INSERT INTO {table} VALUES ({marks})"
            db.executemany(statement, (tuple(row.values()) for row in made))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", help="a new one")
    parser.add_argument("count", type=int)
    arguments = parser.parse_args()
    print(make_site(arguments.directory, arguments.count))
