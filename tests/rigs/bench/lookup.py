"""`gpueff JOBID` beside `reportseff JOBID`, as a user on the login node."""

import os
import shutil

from gpueff.model.codec import read_record
from gpueff.model.run import Run
from gpueff.settings.load import load_settings
from gpueff.spool.names import ARCHIVE, archive_path
from gpueff.store.database import open_database, transaction
from gpueff.store.runs import save_run
from tests.rigs.bench.site import MANY
from tests.rigs.bench.timing import time_in_turn
from tests.rigs.lab import a100_node

ROUNDS = 25
FINISHED_LIMIT, RUNNING_LIMIT = 1.2, 1.5
JOBS_PER_FOLDER = 1000
MEASURED = "4.0 GiB"


def measure(bench):
    database = load_settings(str(bench.site(MANY))).paths.database
    with bench.lab(a100_node("n1")) as lab:
        lab.configure(advice={"min_elapsed_s": 1})  # So that the report has advice to work out.
        job = lab.sbatch("gpu-load --util 10 --mem-mib 4096 --seconds 10", "--gres=gpu:1")
        lab.wait(job)
        lab.wait_for(lambda: "Stored 1 run" in lab.gpueff("collect", user="root").stdout)
        lab.comment(job)
        (archived,) = lab.shared.glob(f"{ARCHIVE}/*/*/*.json")
        with open_database(database, write=True) as db, transaction(db):
            save_run(db, read_record(Run, str(archived)))
        crowded, pruned = (_copy_of_site(lab, name, database) for name in ("crowded", "pruned"))
        commented = _copy_of_site(lab, "commented", lab.prefix / "absent.db")
        _fill_archive(crowded.with_suffix(""), archived)
        for config in (pruned, commented):
            shutil.rmtree(config.with_suffix("") / ARCHIVE / "lab")
        commands = {
            "reportseff": [bench.peers / "reportseff", job],
            "one": ["gpueff", job],
            "crowded": ["gpueff", job, "--config", crowded],
            "pruned": ["gpueff", job, "--config", pruned],
            "commented": ["gpueff", job, "--config", commented],
        }
        timings = time_in_turn(commands, ROUNDS, lab, user="alice")
        running = _running(bench, lab)
    reportseff = timings["reportseff"]
    if (
        "COMPLETED" not in reportseff.output
        or "partial record" not in timings["commented"].output
        or len({timings[name].output for name in ("one", "crowded", "pruned")}) > 1
    ):
        reports = "\n".join(f"{name}:\n{each.output}" for name, each in timings.items())
        raise RuntimeError(f"the reports are not as they should be:\n{reports}")
    for what, name, limit in (
        ("`gpueff JOBID`", "one", FINISHED_LIMIT),
        (f"`gpueff JOBID`, {MANY:,} runs stored", "crowded", FINISHED_LIMIT),
        ("The same, from SQLite once the run has left the archive", "pruned", FINISHED_LIMIT),
        ("The same, from the comment where SQLite is on another host", "commented", None),
    ):
        yield timings[name].beside(what, "reportseff", reportseff, limit)
    yield running


def _running(bench, lab):
    """The figure for a job that still runs, and has sent a live record."""
    lab.configure(recorder={"live_interval_s": 10})
    job = lab.sbatch("gpu-load --util 10 --mem-mib 4096", "--gres=gpu:1")
    lab.wait_for(lambda: MEASURED in lab.gpueff(job, user="alice", check=False).stdout)
    commands = {"gpueff": ["gpueff", job], "reportseff": [bench.peers / "reportseff", job]}
    ours, theirs = time_in_turn(commands, ROUNDS, lab, user="alice").values()
    if MEASURED not in ours.output or "RUNNING" not in theirs.output:
        raise RuntimeError(f"the reports are not as they should be: {ours}, {theirs}")
    return ours.beside("`gpueff JOBID`, running", "reportseff", theirs, RUNNING_LIMIT)


def _copy_of_site(lab, name, database):
    """Settings with a copy of the shared directory, which lies beside them, and that database."""
    original, config = lab.config.read_text(), lab.prefix / f"{name}.toml"
    shutil.copytree(lab.shared, config.with_suffix(""))
    lab.configure(paths={"shared_dir": config.with_suffix(""), "database": database})
    lab.config.rename(config)
    lab.config.write_text(original)
    return config


def _fill_archive(shared, archived):
    """With links, which spare the disk."""
    for first in range(0, MANY, JOBS_PER_FOLDER):
        ids = range(first, first + JOBS_PER_FOLDER)
        paths = [f"{shared}/{archive_path('lab', str(each), each, 0)}" for each in ids]
        os.makedirs(os.path.dirname(paths[0]), exist_ok=True)
        shutil.copy(archived, paths[0])
        for path in paths[1:]:
            os.link(paths[0], path)
