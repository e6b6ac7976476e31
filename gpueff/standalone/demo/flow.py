"""Takes the demo's jobs through the recorder, the store and the mail, in a passing directory."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gpueff.inventory.model import Inventory
from gpueff.inventory.published import Published
from gpueff.model.codec import encode
from gpueff.model.run import Run
from gpueff.settings.load import Settings, settings_from
from gpueff.spool.folders import INVENTORY
from gpueff.spool.shared import SharedDirectory
from gpueff.standalone.demo import cluster
from gpueff.standalone.demo.jobs import Script, simulate
from gpueff.store.database import Database, open_database, transaction
from gpueff.store.runs import save_run, select_runs

_PAUSE_S = 60  # The jobs follow each other on one node.


@dataclass
class Demo:
    settings: Settings
    inventory: Inventory
    db: Database
    runs: list[Run]  # As read back from the store.

    def mail_to(self, user: str | None) -> str | None:
        from gpueff.reports.notify.digest_content import preview_digests

        letter = dict(preview_digests(self.db, self.inventory, self.settings)).get(user or "")
        return f"Subject: {letter.subject}\n\n{letter.text}" if letter else None


@contextmanager
def run_demo(scripts: list[Script]) -> Iterator[Demo]:
    """This machine's own configuration plays no part."""
    end = int(time.time()) - sum(script.elapsed_s + _PAUSE_S for script in scripts)
    with tempfile.TemporaryDirectory(prefix="gpueff-demo-") as directory:
        settings, inventory = settings_from({}, directory), cluster.inventory()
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
