"""Takes the demo's jobs through the recorder, the store and the mail, in a passing directory."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from reports.demo import site
from reports.demo.jobs import Script, simulate
from reports.inventory.model import Inventory
from reports.inventory.published import Published
from slurm_hooks.collect.folders import INVENTORY
from slurm_hooks.collect.shared import SharedDirectory
from slurm_hooks.config.settings import Settings, settings_from
from slurm_hooks.records.codec import encode
from slurm_hooks.records.run import Run
from slurm_hooks.store.database import Database, open_database, transaction
from slurm_hooks.store.runs import save_run, select_runs

_PAUSE_S = 60  # The jobs follow each other on one node.


@dataclass
class Demo:
    settings: Settings
    inventory: Inventory
    db: Database
    runs: list[Run]  # As read back from the store.

    def mail_to(self, user: str | None) -> str | None:
        from reports.mail.digest import preview_digests

        letter = dict(preview_digests(self.db, self.inventory, self.settings)).get(user or "")
        return f"Subject: {letter.subject}\n\n{letter.text}" if letter else None


@contextmanager
def run_demo(scripts: list[Script]) -> Iterator[Demo]:
    """This machine's own configuration plays no part."""
    end = int(time.time()) - sum(script.elapsed_s + _PAUSE_S for script in scripts)
    with tempfile.TemporaryDirectory(prefix="gpueff-demo-") as directory:
        settings, inventory = settings_from({}, directory), site.inventory()
        # Where none is published, the inventory would be asked of this machine's Slurm.
        os.mkdir(settings.paths.shared_dir)
        SharedDirectory(settings).publish(INVENTORY, encode(Published([inventory])))
        with open_database(settings.paths.database, write=True) as db:
            with transaction(db):
                for script in scripts:
                    end += script.elapsed_s
                    save_run(db, simulate(script, end))
                    end += _PAUSE_S
            yield Demo(
                settings, inventory, db, [run for _, run in select_runs(db, "1 ORDER BY id")]
            )
