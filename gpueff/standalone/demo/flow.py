"""Takes the demo's jobs through the recorder, the store and the mail, in a passing directory."""

import math
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from gpueff.base.units import DAY_S
from gpueff.collector.histories import advance_histories
from gpueff.collector.verdicts import refresh_verdicts
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import Published
from gpueff.model.codec import encode
from gpueff.model.run import Run
from gpueff.query.judged import Group, judge_jobs
from gpueff.reports.job.submission_note import submission_note
from gpueff.reports.notify.digest_content import preview_digests
from gpueff.settings.load import Settings, settings_from
from gpueff.spool.names import ARCHIVE, INVENTORY
from gpueff.spool.shared import SharedDirectory
from gpueff.standalone.demo import cluster
from gpueff.standalone.demo.jobs import Script, earlier_runs, simulate
from gpueff.store.database import Database, open_database, transaction
from gpueff.store.runs import save_run, select_runs

_PAUSE_S = 60  # The jobs follow each other on one node.


@dataclass
class Demo:
    settings: Settings
    inventory: Inventory
    db: Database

    def store(self, runs: Iterable[Run]) -> None:
        """Does with the runs what a pass of the collector would."""
        with transaction(self.db):
            for run in runs:
                save_run(self.db, run)
        advance_histories(self.db, self.settings, submission_note, math.inf, time.time())

    def judged(self, scripts: Sequence[Script]) -> list[Group]:
        """These jobs, as read back from the store."""
        runs = {run.job.job_id_raw: run for _, run in select_runs(self.db, "1")}
        return judge_jobs(([runs[script.job_id]] for script in scripts), self.settings)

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
        os.mkdir(SharedDirectory(settings).path(ARCHIVE))
        with open_database(settings.paths.database, write=True) as db:
            demo = Demo(settings, inventory, db)
            demo.store(runs)
            yield demo


def publish(inventory: Inventory, settings: Settings) -> None:
    """Publishes the inventory, which would else be asked of this machine's Slurm."""
    os.makedirs(settings.paths.shared_dir, exist_ok=True)
    SharedDirectory(settings).publish(INVENTORY, encode(Published([inventory])))


@contextmanager
def run_demo(scripts: list[Script]) -> Iterator[Demo]:
    """Yields an installation on which the jobs ran until half a day ago, after the earlier runs."""
    end = int(time.time()) - DAY_S // 2 - sum(script.elapsed_s + _PAUSE_S for script in scripts)
    earlier = earlier_runs()
    runs = [simulate(each, end - (len(earlier) - n) * DAY_S) for n, each in enumerate(earlier)]
    for script in scripts:
        runs.append(simulate(script, end + script.elapsed_s))
        end += script.elapsed_s + _PAUSE_S
    with demo_site(runs, cluster.inventory(), {}) as demo:
        yield demo
