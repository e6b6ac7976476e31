"""What a release has stored opens in every later one. The samples are never written anew.

A new format gets a folder of its own beside the old ones, holding the same run.
"""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from gpueff.model.codec import decode
from gpueff.model.comment import read_text_comment
from gpueff.model.js1 import read_js1_comment
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.store.database import open_database
from gpueff.store.runs import load_run

UTIL_PCT = pytest.approx(12.77, abs=0.05)


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def samples(request):
    return request.param


@pytest.fixture
def run(samples):
    return decode(Run, (samples / "run.json").read_bytes())


def test_records(samples, run):
    assert run.records == [decode(NodeRecord, (samples / "node-record.json").read_bytes())]
    assert (run.job.user, run.figures.util_pct, run.figures.coverage_pct) == ("alice", UTIL_PCT, 94)
    assert run.gpus[0].usage.gaps[0].length_s == 60


def test_comments(samples, run):
    text, js1 = (samples / "comments.txt").read_text().splitlines()
    for read in (read_text_comment(run.job, text), read_js1_comment(run.job, js1)):
        assert (read.figures.util_pct, read.figures.mem_peak_mib) == (UTIL_PCT, 4096)


def test_the_database(samples, run, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript((samples / "database.sql").read_text())
    with open_database(str(tmp_path / "old.db"), write=True) as db:
        assert load_run(db, run.job) == run
        view = db.execute("SELECT job_id, util_pct FROM runs").fetchall()
        assert list(map(tuple, view)) == [("41", UTIL_PCT)]
        assert db.execute("SELECT mem_peak_mib FROM run_gpus").fetchone()[0] == 4096
