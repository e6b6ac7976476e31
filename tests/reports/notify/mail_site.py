"""A site without Slurm: a configuration, a database of runs, and a relay."""

import itertools
import subprocess
import sys
import time

from gpueff.cli.main import main
from gpueff.settings.load import load_settings
from gpueff.spool.idle_warnings import Cancellations
from gpueff.spool.mail import Ledger
from gpueff.store.database import open_database, transaction
from gpueff.store.runs import save_run
from tests.rigs.builders import make_gpu, make_run
from tests.rigs.lab.install import toml_text, write_program

HOUR, DAY = 3600, 86400
UIDS = {"alice": 2001, "bob": 2002, "carol": 2003}


class MailSite:
    def __init__(self, root, relay, capsys):
        self.root, self.relay, self._capsys = root, relay, capsys
        self.config = root / "gpueff.toml"
        self.snoozes = root / "shared" / "snooze"
        for folder in ("snooze", "archive", "live", "inbox"):
            (root / "shared" / folder).mkdir(parents=True)
        self.out = self.err = ""
        self._ids = itertools.count(100)
        smtp = {"smtp_host": "127.0.0.1", "smtp_port": relay.port}
        self._sections = {
            "paths": {"shared_dir": root / "shared", "database": root / "gpueff.db"},
            "service": {"account": "no-such-account", "access": "open"},
            "slurm": {"bin_dir": root},
            "mail": {
                **smtp,
                "sender": "gpueff@example.org",
                "domain": "example.org",
                "sendmail": root / "sendmail",
            },
        }
        self.configure()
        self.store()

    def configure(self, **sections):
        for name, keys in sections.items():
            self._sections.setdefault(name, {}).update(keys)
        self.config.write_text(toml_text(self._sections))

    @property
    def settings(self):
        return load_settings(str(self.config))

    def file(self, name, text):
        (self.root / name).write_text(text)
        return self.root / name

    def program(self, name, script):
        write_program(self.root / name, f"#!/bin/sh\ncd {self.root}\n{script}\n")
        return self.root / name

    def run(self, *gpus, user="alice", hours=6, ago_s=HOUR, **job):
        """By default it never used its GPU, and so wasted `hours`."""
        seconds = round(hours * HOUR)
        job = {"job_id_raw": next(self._ids), "uid": UIDS.get(user, 3000), **job}
        start = int(time.time() - ago_s - seconds)
        return make_run(*(gpus or [make_gpu((seconds, 0, 0))]), user=user, start=start, **job)

    def store(self, *runs):
        with open_database(self.settings.paths.database, write=True) as db, transaction(db):
            for run in runs:
                save_run(db, run)

    def add(self, *gpus, **job):
        run = self.run(*gpus, **job)
        self.store(run)
        return run

    def sql(self, statement, *values):
        with open_database(self.settings.paths.database, write=True) as db:
            return [tuple(row) for row in db.execute(statement, values)]

    def ledger(self):
        """Every mail on record, the oldest first."""
        ledger = Ledger(self.settings)
        return sorted(map(ledger.read, ledger.entries()), key=lambda mail: mail.time)

    def cancellations(self):
        return Cancellations(self.settings).recent(time.time())

    def age_mail(self, seconds):
        ledger = Ledger(self.settings)
        for mail in self.ledger():
            ledger.discard(mail)
            mail.time -= seconds
            for notice in mail.notices.values():
                notice.cancel_at = notice.cancel_at and notice.cancel_at - seconds
            ledger.save(mail)

    def gpueff(self, *args):
        code = main([*args, "--config", str(self.config)])
        self.out, self.err = self._capsys.readouterr()
        return code

    def send(self, *args, code=0):
        """The mails that one pass delivers."""
        before = len(self.relay.mails)
        assert self.gpueff("notify", "--send", *args) == code, self.err
        return self.relay.mails[before:]

    def send_to(self, *args, code=0):
        return [address for mail in self.send(*args, code=code) for address in mail.recipients]

    def start_pass(self, **options):
        command = [sys.executable, "-m", "gpueff", "notify", "--send", "--config", self.config]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)
