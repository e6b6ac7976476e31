"""Mail goes once, whatever becomes of the database or of the relay's answer."""

import contextlib
import errno
import json
import os
import sqlite3
import time
from pathlib import Path

import pytest

from gpueff.collector.mail_upgrade import move_mail_out
from gpueff.reports.notify.sent import mail_about
from gpueff.spool.mail import Ledger, key_of
from gpueff.store.database import open_database
from tests.reports.notify.idle.fake_queue import Queue
from tests.reports.notify.mail_site import DAY, HOUR
from tests.reports.notify.relay import words_of

ALICE, BOB = "alice@example.org", "bob@example.org"
FORMAT_1 = Path(__file__).parents[2] / "stored" / "format-1" / "database.sql"


def lose_database(site):
    for file in site.root.glob("gpueff.db*"):
        file.unlink()


def test_a_rebuilt_database_sends_nothing_twice_and_keeps_the_pause_between_digests(site):
    runs = [site.add(), site.add(user="bob")]
    Queue(site).start()
    assert len(site.send()) == 3
    lose_database(site)
    site.store(site.run(hours=7), *reversed(runs))  # Each gets another's id.
    assert site.send() == []
    site.age_mail(7 * DAY)
    (mail,) = site.send()
    assert "idle: 7 GPU-hours. That is up from 6 GPU-hours" in words_of(mail)


def test_a_ledger_that_cannot_be_read_stops_the_pass(site):
    site.add()
    site.send()
    (file,) = site.root.glob("shared/private/mail/*")
    file.write_text("")
    assert site.send(code=1) == []
    assert str(file) in site.err
    (site.root / "shared").rename(site.root / "unmounted")
    assert site.send(code=1) == []
    assert "mount it" in site.err


def restore_format_1(site, run):
    """A database in which alice had a digest of this run, a warning, and a job cancelled."""
    lose_database(site)
    job, sent = run.job, time.time() - HOUR
    with contextlib.closing(sqlite3.connect(site.root / "gpueff.db")) as db:
        db.executescript(FORMAT_1.read_text() + "; PRAGMA secure_delete = OFF")
        moved = (job.job_id_raw, job.start, job.end)
        db.execute("UPDATE stored_run SET job_id_raw = ?, start = ?, end = ?", moved)
        for number, kind in enumerate(("digest", "idle-warning", "digest"), 1):
            row = (number, kind, sent + number, f"Secret {number}", "Secret words. " * 2000)
            columns = "?, ?, 'alice', 2001, ?, 0, 1, 'secret@example.org', ?, ?, 6.0, 1"
            db.execute(f"INSERT INTO mail VALUES ({columns})", row)
        db.execute("DELETE FROM mail WHERE id = 3")  # It stays in the free pages.
        db.execute("INSERT INTO mailed_run SELECT user, id, 1 FROM stored_run")
        db.execute("INSERT INTO idle_warning VALUES ('lab', 7, 1000, 2, 2000.0, 3000.0)")
        cancelled = "1, ?, 0, 'lab', 7, 1000, '7', 'alice', 2001, 'train', 9000.0, 2, NULL"
        db.execute(f"INSERT INTO idle_cancellation VALUES ({cancelled})", (sent + 9,))
        db.commit()
    site.store(run)
    return sent


def test_format_1_mail_moves_out_whole_and_again_from_a_backup(site):
    site.configure(notify={"min_days_between": 0})
    run = site.run()
    restore_format_1(site, run)
    backup = site.root / "backup"
    with open_database(site.settings.paths.database) as db:
        db.execute("VACUUM INTO ?", (str(backup),))
    assert [mail["Subject"] for mail in site.send()] == ["Job 7 on lab was cancelled: idle GPUs"]
    digest, warning, _ = site.ledger()
    assert (digest.address, digest.runs) == ("secret@example.org", key_of(run.job))
    assert warning.notices["lab 7 1000"].cancel_at == 3000
    assert "Secret words. " * 2000 in mail_about(run, site.settings)
    for file in site.root.glob("gpueff.db*"):
        assert b"secret" not in file.read_bytes().lower()

    lose_database(site)
    backup.rename(site.root / "gpueff.db")
    assert site.send() == []
    assert len(site.ledger()) == 3


def test_a_move_that_is_cut_short_each_time_still_ends(site, monkeypatch):
    restore_format_1(site, site.run())
    save = Ledger.save

    def save_and_die(ledger, mail):
        save(ledger, mail)
        raise TimeoutError

    monkeypatch.setattr(Ledger, "save", save_and_die)
    with open_database(site.settings.paths.database, write=True) as db:
        for _ in range(2):
            with pytest.raises(TimeoutError):
                move_mail_out(site.settings, db)
        move_mail_out(site.settings, db)
    assert [mail.subject for mail in site.ledger()] == ["Secret 1", "Secret 2"]
    assert b"secret" not in (site.root / "gpueff.db").read_bytes().lower()


def test_a_new_idle_job_does_not_open_warnings_from_long_before_it(site):
    Queue(site).start()
    site.send()
    site.age_mail(400 * DAY)
    site.send()
    site.age_mail(100 * DAY)
    min(site.root.glob("shared/private/mail/*")).write_text("")
    assert site.send_to() == [ALICE]


def test_public_copies_are_closed_and_make_up_for_a_lost_database(site):
    run = site.add()
    copy = {"time": time.time(), "subject": "Idle", "text": "Hello", "runs": key_of(run.job)}
    old = site.root / "shared/mail/2001.json"
    old.parent.mkdir(0o755)
    old.write_text(json.dumps({"format": 1, "mails": [copy]}))
    assert site.send() == []
    assert not old.exists()
    assert not old.parent.stat().st_mode & os.R_OK
    assert mail_about(run, site.settings).endswith("Subject: Idle\n\nHello")


def test_a_mail_that_gets_no_answer_counts_and_is_repeated_once(site):
    site.configure(notify={"max_mails_per_pass": 1})
    site.add(hours=9), site.add(user="bob")
    site.relay.hangs_up = True
    assert [site.send_to(code=1) for _ in range(4)] == [[ALICE], [ALICE], [BOB], [BOB]]
    assert site.send() == []


@pytest.mark.parametrize("end", ["exec sleep 60", "kill -9 $$"])
def test_so_is_one_whose_sendmail_hangs_or_dies(site, end):
    site.configure(mail={"smtp_host": "", "timeout_s": 1})
    site.add()
    site.program("sendmail", end)
    site.send(code=1)
    assert "the next pass repeats it once" in site.err
    site.send(code=1)
    assert "it is not sent again" in site.err
    site.send()
    assert site.out == "No mail is due.\n"


def test_a_repeat_that_is_deferred_is_not_used_up(site):
    site.add()
    site.relay.hangs_up = True
    site.send(code=1)
    site.relay.hangs_up, site.relay.rcpt_replies = False, {ALICE: "451 Later"}
    site.send(code=1)
    site.relay.rcpt_replies = {}
    assert (site.send_to(), site.send()) == ([ALICE], [])


def test_a_pass_that_always_dies_on_a_mail_repeats_it_once(site):
    site.add()
    site.relay.on_data = lambda _: victim.kill()
    for _ in range(2):
        victim = site.start_pass()
        assert victim.wait(120) == -9
    site.send()
    assert site.relay.recipients == [ALICE, ALICE]


def test_without_acls_the_copies_are_closed_to_everyone_else(site, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setattr(os, "setxattr", unsupported)
    site.add()
    site.send()
    (copy,) = site.root.glob("shared/mail/2001/sent/*")
    assert [path.stat().st_mode & 0o777 for path in (copy, copy.parents[1])] == [0o600, 0o700]
