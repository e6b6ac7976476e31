"""Takes the demo's jobs through the recorder, the store and the mail, in a passing directory."""

import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gpueff.collector.verdicts import refresh_verdicts
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import Published
from gpueff.model.codec import encode
from gpueff.model.run import Run
from gpueff.reports.notify.digest_content import preview_digests
from gpueff.settings.load import Settings, settings_from
from gpueff.spool.names import INVENTORY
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

    @property
    def runs(self) -> list[Run]:
        """The runs, as read back from the store."""
        return [run for _, run in select_runs(self.db, "1 ORDER BY id")]

    def mail_to(self, user: str | None) -> str | None:
        refresh_verdicts(self.db, self.settings)
        letter = dict(preview_digests(self.db, self.inventory, self.settings)).get(user or "")
        return f"Subject: {letter.subject}\n\n{letter.text}" if letter else None


@contextmanager
def demo_site(
    runs: Iterable[Run], inventory: Inventory, config: dict[str, object]
) -> Iterator[Demo]:
    """Yields an installation that has stored the runs. This machine's own plays no part."""
    with tempfile.TemporaryDirectory(prefix="gpueff-demo-") as directory:
        settings = settings_from(config, directory)
        publish(inventory, settings)
        with open_database(settings.paths.database, write=True) as db:
            with transaction(db):
                for run in runs:
                    save_run(db, run)
            yield Demo(settings, inventory, db)


def publish(inventory: Inventory, settings: Settings) -> None:
    """Publishes the inventory, which would else be asked of this machine's Slurm."""
    os.makedirs(settings.paths.shared_dir, exist_ok=True)
    SharedDirectory(settings).publish(INVENTORY, encode(Published([inventory])))


@contextmanager
def run_demo(scripts: list[Script]) -> Iterator[Demo]:
    """Yields an installation on which the jobs have just run."""
    end, runs = int(time.time()) - sum(script.elapsed_s + _PAUSE_S for script in scripts), []
    for script in scripts:
        runs.append(simulate(script, end + script.elapsed_s))
        end += script.elapsed_s + _PAUSE_S
    with demo_site(runs, cluster.inventory(), {}) as demo:
        yield demo
