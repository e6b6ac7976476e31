"""`gpueff forget` leaves no byte of a person, keeps the totals, and stays done."""

import contextlib
import gzip
import io
import os
import shutil
import sqlite3
import time
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from gpueff.collector import forgetting
from gpueff.collector.collect import collect
from gpueff.collector.merge import Merger
from gpueff.inventory import published
from gpueff.inventory.eligibility import may_move
from gpueff.inventory.model import Inventory
from gpueff.model.codec import encode
from gpueff.model.limits import Partition
from gpueff.model.step import Step
from gpueff.model.tombstone import FORGOTTEN
from gpueff.model.void import Void
from gpueff.model.workload import script_workload
from gpueff.slurm.sacct import Row
from gpueff.spool.idle_warnings import Cancellation, Cancellations
from gpueff.spool.inbox import Inbox
from gpueff.spool.mail import (
    COORDINATOR_COPY,
    DIGEST,
    HANG_WARNING,
    IDLE_CANCELLED,
    IDLE_WARNING,
    Ledger,
    StoredMail,
    key_of,
)
from gpueff.spool.mail_copies import update_copies
from gpueff.spool.shared import SharedDirectory
from gpueff.store import people
from gpueff.store.database import connect, transaction
from gpueff.store.voids import add_void, load_voids
from tests.reports.site.stored_site import DAY, StoredSite, gpu, run
from tests.rigs import past_slurm
from tests.rigs.lab.install import write_program

NOW = int(time.time())
NAME, UID = "zelda.q", 73_519_463
SCRIPT = script_workload("lab", UID, "/home/zq/moonshot.sh")
TRACES = (NAME, str(UID), "moonshot", "stepsecret", SCRIPT.key)
UNUSED_RELAY = '[mail]\nsender = "gpueff@example.org"\nsendmail = "/bin/false"\n'
IDLE, SMALL, SHORT = gpu(0), gpu(10, mem_mib=4096), gpu(0, hours=0.05)


def hers(card, days_ago, **job):
    steps = [Step("0", "stepsecret", "COMPLETED", NOW - days_ago * DAY, 60)]
    facts = {"user": NAME, "uid": UID, "name": "moonshot", "workload": SCRIPT, "steps": steps}
    return run(card, start=NOW - days_ago * DAY, **{**facts, **job})


def mail(user, uid, text, kind=DIGEST):
    address = f"{user}@example.org"
    return StoredMail(kind, user, uid, NOW - 50, False, "delivered", address, "GPUs", text, "")


class Site(StoredSite):
    def __init__(self, root):
        super().__init__(root)
        self.configure('\n[comment]\nformat = "off"\n')
        write_program(root / "sacct", "#!/bin/sh\n")
        for name in ("inbox", "live", "rejected", "snooze"):
            (root / "shared" / name).mkdir()
        self.shared, self.path = SharedDirectory(self.settings), Path(self.settings.paths.database)
        self.collect()

    def collect(self):
        assert collect(self.settings, lambda *_: None).problems == []

    def add(self, *runs):
        with self.open() as db:
            Merger(self.settings, db, self.shared, NOW).store(runs)
        self.collect()

    def arrive(self, each):
        self.shared.deliver(each.records[0], encode(each.records[0]))
        with self.open() as db:
            for batch in (inbox := Inbox(self.shared)).batches():
                Merger(self.settings, db, self.shared, NOW).match(inbox, batch, [Row(each.job)])

    def void(self, void):
        with self.open() as db, transaction(db):
            add_void(db, void)
            self.shared.publish_voids(load_voids(db), void.uid)

    def forget(self, user=NAME):
        assert self.gpueff("forget", user, "--yes") == 0, self.err

    def totals(self):
        report = self.report("-S", NOW - 29 * DAY, "-E", NOW, "--by", "account")
        outcomes = report["outcomes"]
        counts = {key: value for key, value in outcomes.items() if not isinstance(value, list)}
        groups = [(each["name"], each["wasted_gpu_hours"]) for each in report["groups"]]
        return report["total"], report["findings"], groups, counts

    def traces(self, words=TRACES):
        """Each word that is in a file's name, its bytes or its packed records, with the file."""
        found = set()
        for path in self.root.rglob("*"):
            content = path.read_bytes() if path.is_file() else b""
            if content.startswith(b"\x1f\x8b"):
                content = gzip.decompress(content)
            if path.resolve() == self.path.resolve():
                bodies = self.rows("SELECT body FROM stored_record")
                content += b"".join(zlib.decompress(body) for (body,) in bodies)
            content += bytes(path.relative_to(self.root))
            found |= {(word, path.name) for word in words if word.encode() in content}
        return found


@pytest.fixture(autouse=True)
def no_survey(monkeypatch):
    monkeypatch.setattr("gpueff.collector.collect.publish_inventory", lambda *_: None)


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "site").mkdir()
    return Site(tmp_path / "site")


@pytest.fixture
def site(empty):
    site, voided = empty, hers(IDLE, 3, workload=None)
    site.runs = [hers(SMALL, days) for days in (9, 8, 7)] + [voided]
    site.runs += [hers(SHORT, 2, job_id=f"90_{task}", workload=None) for task in range(8)]
    site.runs += [hers(SHORT, 1, name="moonshot-b", workload=None) for _ in range(8)]
    site.add(*site.runs, run(IDLE, start=NOW - DAY, user="bob", account="biology"))
    site.void(Void("moonshot hung", "root", NOW - 9, job_id=voided.job.job_id, uid=UID))
    site.void(Void(f"{NAME} broke it", NAME, NOW - 9, nodes=["n9"]))
    ledger = Ledger(site.settings)
    ledger.save(mail(NAME, UID, "moonshot was idle"))
    ledger.save(mail("pi", None, f"Talk to {NAME}. moonshot was idle", COORDINATOR_COPY))
    ledger.save(mail("bob", 2001, f"Hello\n\nA copy goes to {NAME}, who coordinates physics."))
    update_copies(site.settings, set(), 0)
    cancelled = Cancellation(NOW - 9, "done", "lab", 7, 1, "7", NAME, UID, "moonshot", 9, 9)
    Cancellations(site.settings).save(cancelled)
    site.shared.publish("rejected/half", encode(voided.records[0])[:200])
    shutil.copy(site.path, f"{site.path}.damaged-1")
    site.collect()
    return site


def test_nothing_of_the_person_is_left_and_the_totals_stay(site):
    before = site.totals()
    assert {word for word, _ in site.traces()} == set(TRACES)
    assert before[-1]["given"] > 0
    site.forget()
    assert "20 runs" in site.out
    assert "Slurm's accounting" in site.out
    assert "Backups" in site.out
    assert (site.traces(), site.totals()) == (set(), before)
    site.collect()
    assert (site.traces(), site.totals()) == (set(), before)
    assert site.rows("SELECT DISTINCT user FROM runs ORDER BY 1") == [(FORGOTTEN,), ("bob",)]
    assert sorted(entry.user for entry in Ledger(site.settings).entries()) == ["bob", "pi"]
    site.forget()


@pytest.mark.parametrize(
    "mishap", ["lost", "restored", "all restored", "directory restored", "files restored"]
)
def test_no_restoring_or_healing_brings_them_back(site, mishap, tmp_path):
    before, backup = site.totals(), tmp_path / "backup"
    with connect(site.path, "mode=ro") as db, connect(backup, "mode=rwc") as copy:
        db.backup(copy)
    shutil.copytree(site.shared.root, tmp_path / "shared")
    site.forget()
    site.collect()
    if mishap == "directory restored":
        shutil.rmtree(site.shared.root)
    elif mishap == "lost":
        site.path.unlink()
    elif mishap != "files restored":
        backup.rename(site.path)
        assert site.gpueff("notify", "--only", "digests") == 0
        assert "Digests wait" in site.out
    if mishap.endswith(" restored"):
        shutil.copytree(tmp_path / "shared", site.shared.root, dirs_exist_ok=True)
    site.collect()
    assert (site.traces(), site.totals()) == (set(), before)


@pytest.mark.parametrize(
    ("module", "step"),
    [(people, "anonymise_stored"), (forgetting, "_erase_voids"), (people, "drop_unused_workloads")],
)
def test_the_next_pass_finishes_what_was_interrupted(site, monkeypatch, module, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = site.totals()
    with monkeypatch.context() as patch:
        patch.setattr(module, step, interrupt)
        assert site.gpueff("forget", NAME, "--yes") == 130
    site.collect()
    assert (site.traces(), site.totals()) == (set(), before)


def test_repeated_late_and_running_records_are_stored_without_the_name(site):
    before, running = site.totals(), hers(IDLE, 1)
    site.shared.publish_live(running.records[0], encode(running.records[0]))
    site.forget()
    assert "1 job still running" in site.out
    assert site.traces([NAME]) == set()
    site.arrive(site.runs[-1])
    site.collect()
    assert site.totals() == before
    site.arrive(running)
    site.collect()
    assert site.traces() == set()
    assert site.rows(f"SELECT count(*) FROM runs WHERE user = '{FORGOTTEN}'") == [(21,)]
    assert site.gpueff("notify", "--only", "digests") == 0
    assert FORGOTTEN not in site.out


def test_mail_about_a_running_job_goes_once_it_is_stored(site):
    site.configure(f'\n[comment]\nformat = "off"\n{UNUSED_RELAY}')
    running = hers(IDLE, 1, workload=None)
    job = running.job
    site.forget()
    later = time.time() + 1
    for kind in (IDLE_WARNING, HANG_WARNING, IDLE_CANCELLED):
        sent = replace(mail(NAME, UID, "moonshot", kind), time=later, runs=key_of(job))
        Ledger(site.settings).save(sent)
    ids = (job.cluster, job.job_id_raw, job.start, job.job_id)
    Cancellations(site.settings).save(
        Cancellation(later, "done", *ids, NAME, UID, "moonshot", 9, 9)
    )
    assert site.gpueff("notify", "--only", "idle", "--send") == 0, site.err
    assert len(Ledger(site.settings).entries()) == 5
    site.arrive(running)
    site.collect()
    assert site.gpueff("notify", "--only", "idle", "--send") == 0, site.err
    assert (site.traces(), len(Ledger(site.settings).entries())) == (set(), 2)


def test_the_inventory_loses_the_name_and_keeps_the_rules(empty, monkeypatch):
    partitions = {"vip": Partition(users=[NAME]), "small": Partition()}
    surveyed = Inventory("lab", partitions=partitions, barred={f"{NAME}/physics": "small"})
    monkeypatch.setattr(published, "current_inventory", lambda *_: surveyed)
    empty.add(own := hers(IDLE, 1, account="physics"))
    published.publish_inventory(empty.settings, None)

    def moves():
        inventory = published.published_inventory(empty.settings, "lab")
        jobs = (own.job, replace(own.job, user="bob"))
        return [may_move(job, to, inventory, empty.settings) for job in jobs for to in partitions]

    assert (NAME, "inventory.json") in empty.traces()
    empty.forget()
    assert (empty.traces(), moves()) == (set(), [True, False, False, True])
    published.publish_inventory(empty.settings, None)
    assert (empty.traces(), moves()) == (set(), [True, False, False, True])


def test_later_jobs_and_the_next_holder_of_the_uid_are_left_alone(empty):
    heir, other = (hers(IDLE, day, user="link", name="quest", workload=None) for day in (1, 2))
    empty.add(hers(IDLE, 9), hers(IDLE, 8, user=str(UID)), heir, other)
    empty.void(Void("why", "root", NOW - 9, job_id=heir.job.job_id, uid=UID))
    assert empty.gpueff("forget", UID, "--yes") == 1
    assert f"link and {NAME}; give the name" in empty.err
    empty.forget()
    assert "link, who had the same uid" in empty.out
    assert empty.traces([NAME, "moonshot"]) == set()
    assert len(empty.shared.voids(UID)) == 1
    empty.add(hers(IDLE, -1))
    empty.path.unlink()
    empty.collect()
    users = empty.rows("SELECT user FROM runs ORDER BY start")
    assert users == [(FORGOTTEN,), (FORGOTTEN,), ("link",), ("link",), (NAME,)]
    assert len(list(Path(empty.shared.path("workloads", str(UID))).rglob("*.json"))) == 2


def test_an_import_does_not_bring_them_back(empty):
    slurm = past_slurm.install(empty.root.parent / "bin", first_end=NOW - DAY, gap_s=60, count=9)
    empty.config.write_text(f'{slurm}[service]\naccount = "no-such-account"\n')
    period = ("-S", NOW - 2 * DAY, "-E", NOW)
    assert empty.gpueff("import", *period) == 0, empty.err
    query = "SELECT count(*), sum(allocated_gpu_hours), sum(user = 'user3') FROM runs"
    ((runs, hours, own),) = empty.rows(query)
    assert (runs, own) == (9, 1)
    empty.forget(5003)
    assert empty.gpueff("import", *period, "--again") == 0, empty.err
    assert empty.rows(query) == [(runs, hours, 0)]
    assert empty.traces(["user3"]) == set()


def test_runs_whose_timelines_were_dropped_are_forgotten_too(site):
    site.configure('\n[comment]\nformat = "off"\n[collector]\ntimeline_days = 5\n')
    site.collect()
    before = site.totals()
    assert site.rows("SELECT count(*) FROM expired_run") == [(3,)]
    assert site.gpueff(site.runs[0].job.job_id) == 0, site.err
    assert "dropped this old run's timelines" in " ".join(site.out.split())
    site.forget()
    assert (site.traces(), site.totals()) == (set(), before)


def test_a_pause_goes_with_its_user(empty):
    pause = Path(empty.shared.path("snooze", str(os.geteuid())))
    pause.touch()
    empty.forget(os.geteuid())
    assert not pause.exists()


@pytest.mark.parametrize(("answer", "code"), [("", 1), ("no\n", 1), (" Yes\r\n", 0)])
def test_it_asks_first(empty, monkeypatch, answer, code):
    empty.add(hers(IDLE, 1))
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    assert empty.gpueff("forget", NAME) == code
    assert "from 1 run\n" in empty.out
    assert bool(empty.traces()) == bool(code)


@pytest.mark.parametrize(("user", "code"), [("zelda", 1), ("../%", 1), ("", 2), (FORGOTTEN, 2)])
def test_a_stranger_changes_nothing(empty, user, code):
    empty.add(hers(IDLE, 1))
    assert empty.gpueff("forget", user, "--yes") == code
    assert (empty.err.count("\n"), empty.rows("SELECT * FROM tombstone")) == (1, [])


def test_it_says_so_when_an_open_query_keeps_the_old_pages(empty, monkeypatch):
    monkeypatch.setattr(people, "_READER_WAIT_MS", 10)
    empty.add(hers(IDLE, 1))
    with contextlib.closing(sqlite3.connect(f"file:{empty.path}?mode=ro", uri=True)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM runs").fetchall()
        assert empty.gpueff("forget", NAME, "--yes") == 1
    assert "close that program" in empty.err
    empty.collect()
    assert empty.traces() == set()


def test_it_waits_for_a_database_that_is_behind(empty):
    empty.add(hers(IDLE, 1))
    with empty.open() as db:
        db.execute("DELETE FROM bookmark WHERE name = 'serial'")
    assert empty.gpueff("forget", NAME, "--yes") == 1
    assert "run `gpueff collect` first" in empty.err
