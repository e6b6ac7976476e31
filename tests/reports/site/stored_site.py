"""A site without Slurm: a configuration, an inventory, and a database of runs."""

import contextlib
import io
import itertools
import json
from dataclasses import replace

from gpueff.cli.main import main
from gpueff.inventory.published import Published
from gpueff.model.codec import encode
from gpueff.settings.load import PREFIX_MARKER, load_settings
from gpueff.spool.names import ARCHIVE, INVENTORY
from gpueff.spool.shared import SharedDirectory
from gpueff.standalone.demo import cluster as demo
from gpueff.store.database import open_database, transaction
from gpueff.store.runs import save_run
from tests.rigs.bench.many_runs import without_slurm
from tests.rigs.builders import START, make_gpu, make_run

HOUR, DAY = 3600, 86400
PERIOD = ("-S", str(START - DAY), "-E", str(START + 29 * DAY))
SLICE = {
    "name": "NVIDIA A100-SXM4-80GB MIG 1g.10gb",
    "mem_total_mib": 9728,
    "slice_profile": "1g.10gb",
    "card_share": 1 / 7,
}
_raw_ids = itertools.count(1000)


def gpu(util_pct, hours=10, mem_mib=78_000, **device):
    """By default it holds so much memory that nothing smaller fits."""
    return make_gpu((round(hours * HOUR), util_pct, mem_mib if util_pct else 0), **device)


def run(*gpus, **job):
    """By default ten hours of an A100 that was never used."""
    defaults = {"job_id_raw": next(_raw_ids), "nodes": [demo.NODE]}
    return make_run(*(gpus or [gpu(0)]), **{**defaults, **job})


def task(number, *gpus, **job):
    return run(*gpus, job_id=f"200_{number}", job_id_raw=201 + number, **job)


def unrecorded(**job):
    return replace(run(**job), records=[])


def inventory():
    made = replace(demo.inventory(), cluster="lab")
    made.types[-1].shares_per_gpu = 4
    return made


class StoredSite:
    def __init__(self, root):
        self.root, self.config = root, root / "gpueff.toml"
        self.out = self.err = ""
        (root / PREFIX_MARKER).touch()
        (root / "shared" / ARCHIVE).mkdir(parents=True)
        self.configure("")
        self.publish(inventory())
        self.store()

    def configure(self, text):
        self.config.write_text(without_slurm(self.root) + text)
        self.settings = load_settings(str(self.config))

    def publish(self, *inventories):
        SharedDirectory(self.settings).publish(INVENTORY, encode(Published(list(inventories))))

    def open(self, write=True):
        return open_database(self.settings.paths.database, write)

    def store(self, *runs):
        with self.open() as db, transaction(db):
            for each in runs:
                save_run(db, each)

    def rows(self, query):
        with self.open(write=False) as db:
            return [tuple(row) for row in db.execute(query)]

    def gpueff(self, *words):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            exit_code = main([*map(str, words), "--config", str(self.config)])
        self.out, self.err = out.getvalue(), err.getvalue()
        return exit_code

    def text(self, *words):
        assert self.gpueff("report", *PERIOD, *words) == 0, self.err
        return self.out

    def report(self, *words):
        return json.loads(self.text("--json", *words))
