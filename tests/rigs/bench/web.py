"""Each page of the web app, on a login node of a site with a million runs stored."""

import math
import shutil
import time
from pathlib import Path

from gpueff.admin.saved_pages import renew_pages
from gpueff.collector.account_copies import publish_accounts
from gpueff.model.workload import script_workload
from gpueff.reports.web.app import create_app
from gpueff.reports.web.source import ClusterSource
from gpueff.settings.load import load_settings
from gpueff.spool.names import ARCHIVE, WORKLOADS
from gpueff.standalone.demo.month import month_inventory
from gpueff.store.database import open_database
from tests.rigs.bench.busy import MOST_S as BUSY_MOST_S
from tests.rigs.bench.busy import RUNS as BUSY_RUNS
from tests.rigs.bench.figures import Figure, number
from tests.rigs.bench.site import MANY
from tests.rigs.busy_user import FIRST_ID, UID, USER, BusySite, many_runs
from tests.rigs.lab.install import toml_text

ROUNDS, MOST_S = 3, 0.5
USUAL_RUNS = 200
_SAVING_S = 30  # The site's page comes first, and then the groups'.


class _UsersSource(ClusterSource):
    uid = UID

    def for_request(self):
        super().for_request()
        return _UsersSource(self._config)


def measure(bench):
    large = load_settings(str(bench.site(MANY)))
    with open_database(large.paths.database, write=True) as db:
        publish_accounts(db, large, time.time(), math.inf, sweep=True)
    renew_pages(large, _SAVING_S)

    key = script_workload(month_inventory().cluster, UID, f"/home/{USER}/train0.sh").key
    own = {"My jobs": ("/", "gpueff fix"), "A workload": (f"/workload/{key}", "gpueff fix")}
    pages = own | {
        "A job": (f"/job/{FIRST_ID}", "busy"),
        "The groups": ("/groups", "account0"),
        "A group": ("/group/account0", "were wasted"),
        "The site": ("/site", "were wasted"),
    }
    usual = BusySite(bench.scratch / "web-usual")
    usual.store(many_runs(USUAL_RUNS, is_array=False))
    # Into the large site's directory, which has no archive or histories of its own.
    for folder in (ARCHIVE, WORKLOADS):
        source, target = (Path(each.paths.shared_dir, folder) for each in (usual.settings, large))
        shutil.copytree(source, target, dirs_exist_ok=True)
    yield from _timed(usual, large.paths.shared_dir, pages, f"{MANY:,} runs stored", MOST_S)

    busy = BusySite(bench.scratch / "web-busy")
    busy.store(many_runs(BUSY_RUNS, is_array=False))
    busy.renew()
    what = f"a user with {BUSY_RUNS:,} jobs"
    yield from _timed(busy, busy.settings.paths.shared_dir, own, what, BUSY_MOST_S)


def _timed(site, shared_dir, pages, what, most_s):
    """The server's own CPU time, which leaves out sacct's. The first request loads templates."""
    config = site.folder / "login.toml"
    paths = {"shared_dir": shared_dir, "database": site.folder / "absent.db"}
    config.write_text(site.config.read_text() + toml_text({"paths": paths}))
    client = create_app(_UsersSource(str(config))).test_client()
    for name, (url, proof) in pages.items():
        times_s = []
        for _ in range(ROUNDS):
            began_s = time.process_time()
            response = client.get(url)
            times_s.append(time.process_time() - began_s)
            if response.status_code != 200 or proof not in response.text:
                raise RuntimeError(f"{url} shows something else:\n{response.text[-3000:]}")
        note = f"first request: {number(times_s[0])} s"
        yield Figure(f"Page: {name}, {what}: CPU", min(times_s), "s", at_most=most_s, note=note)
