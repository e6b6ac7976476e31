import os
import stat
import threading

import pytest

from gpueff.spool.names import ARCHIVE
from gpueff.store import refills
from gpueff.store.database import connect, open_database
from tests.reports.site.stored_site import StoredSite, run


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    site = StoredSite(tmp_path / "site")
    site.store(run(), run())
    return site


def counts(path):
    with connect(path, "mode=ro") as db:
        tables = ("runs", "stored_record", "run_gpus")
        return {db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables}


def test_it_is_one_private_file_and_names_what_it_lacks(site, tmp_path):
    target = tmp_path / "a b?#%.db"
    target.touch(0o666)
    assert site.gpueff("backup", target) == 0
    assert "Saved 2 runs" in site.out
    assert site.settings.paths.shared_dir in site.out
    assert counts(target) == {2}
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    assert set(os.listdir(tmp_path)) == {"site", target.name}
    assert not list(site.root.glob("*.backup"))


def test_each_backup_is_of_one_moment_while_runs_are_stored(site, tmp_path):
    stop, seen = threading.Event(), set()

    def store():
        while not stop.is_set():
            site.store(run(), run())

    writer = threading.Thread(target=store)
    writer.start()
    try:
        while len(seen) < 4 and writer.is_alive():
            assert site.gpueff("backup", tmp_path / "copy") == 0, site.err
            (count,) = counts(tmp_path / "copy")
            seen.add(count)
    finally:
        stop.set()
        writer.join()
    assert [count % 2 for count in seen] == [0] * 4


@pytest.mark.parametrize(
    "name",
    ["link", "fifo", "notes", "site", "site/gpueff.db", "site/gpueff.db-wal", "none/x", "new/"],
)
def test_a_wrong_target_gets_one_line_and_loses_nothing(site, tmp_path, name):
    (tmp_path / "notes").write_text("precious")
    (tmp_path / "link").symlink_to("notes")
    os.mkfifo(tmp_path / "fifo")
    before = sorted(os.listdir(tmp_path))
    assert site.gpueff("backup", f"{tmp_path}/{name}") in (1, 2)
    assert len(site.err.splitlines()) == 1
    assert sorted(os.listdir(tmp_path)) == before
    assert (tmp_path / "link").read_text() == "precious"
    assert counts(site.settings.paths.database) == {2}


def test_a_damaged_database_does_not_replace_a_good_backup(site, tmp_path):
    assert site.gpueff("backup", tmp_path / "copy") == 0
    ((page,),) = site.rows("SELECT rootpage FROM sqlite_master WHERE name = 'stored_gpu'")
    with open(site.settings.paths.database, "r+b") as stream:
        stream.seek((page - 1) * 4096)
        stream.write(bytes(4096))
    assert site.gpueff("backup", tmp_path / "copy") == 1
    assert "damaged" in site.err
    assert counts(tmp_path / "copy") == {2}
    assert set(os.listdir(tmp_path)) == {"site", "copy"}


def test_another_database_is_not_taken_for_a_backup(site, tmp_path):
    with connect(tmp_path / "theirs.db", "mode=rwc") as db:
        db.execute("CREATE TABLE precious (x)")
    before = (tmp_path / "theirs.db").read_bytes()
    assert site.gpueff("backup", tmp_path / "theirs.db") == 2
    assert "is no backup" in site.err
    assert (tmp_path / "theirs.db").read_bytes() == before


def test_a_database_that_is_being_refilled_does_not_replace_a_backup(site, tmp_path):
    assert site.gpueff("backup", tmp_path / "copy") == 0
    os.remove(site.settings.paths.database)
    with open_database(site.settings.paths.database, write=True) as db:
        refills.plan(db, [ARCHIVE])
    assert site.gpueff("backup", tmp_path / "copy") == 1
    assert "being refilled" in site.err
    assert counts(tmp_path / "copy") == {2}
    assert site.gpueff("backup", tmp_path / "new") == 0
    assert "keep your earlier backups" in site.err
