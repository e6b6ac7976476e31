"""Each page of the web app on a login node: with a million runs stored, and for a busy user."""

import math
import shutil
import time
from pathlib import Path

from gpueff.admin import saved_pages
from gpueff.collector.account_copies import publish_accounts
from gpueff.model.scope import ROOT
from gpueff.model.workload import script_workload
from gpueff.query.long_lists import SHORT_LIST
from gpueff.reports.site.periods import DEFAULT
from gpueff.reports.web.app import create_app
from gpueff.reports.web.source import ClusterSource
from gpueff.settings.load import load_settings
from gpueff.spool.accounts import AccountFolders
from gpueff.spool.names import ARCHIVE, WORKLOADS
from gpueff.spool.shared import SharedDirectory
from gpueff.standalone.demo.month import month_inventory
from gpueff.store.database import open_database
from tests.rigs.bench import busy
from tests.rigs.bench.many_runs import ACCOUNTS
from tests.rigs.bench.site import MANY
from tests.rigs.bench.timing import slowest
from tests.rigs.busy_user import FIRST_ID, UID, USER
from tests.rigs.lab.install import toml_text

ROUNDS, MOST_S = 3, 0.5
_LARGEST, _SMALLEST = "account0", f"account{ACCOUNTS - 1}"
# Each page's address, and words that prove that it has figures.
_GROUPS_PAGES = {
    "the groups": ("/groups", _LARGEST),
    "a large group": (f"/group/{_LARGEST}", "were wasted"),
    "a small group": (f"/group/{_SMALLEST}", "were wasted"),
    "the site": ("/site", "were wasted"),
}


class _UsersSource(ClusterSource):
    uid = UID

    def for_request(self):
        super().for_request()
        return _UsersSource(self._config)


def measure(bench):
    large = load_settings(str(bench.site(MANY)))
    with open_database(large.paths.database, write=True) as db:
        publish_accounts(db, large, time.time(), math.inf, sweep=True)
    _save_pages(large)

    # The slowest usual case: one run more, and the collector would save the list's lines.
    usual = bench.busy_site(SHORT_LIST, is_array=False)
    # Into the large site's directory, which has no archive or histories of its own.
    for folder in (ARCHIVE, WORKLOADS):
        source, target = (Path(each.paths.shared_dir, folder) for each in (usual.settings, large))
        shutil.copytree(source, target, dirs_exist_ok=True)
    times_s = _timed(usual, large.paths.shared_dir, _own_pages(is_array=False) | _GROUPS_PAGES)
    what = f"Slowest page, {MANY:,} runs stored and {SHORT_LIST} of them the reader's: CPU"
    yield slowest(what, times_s, MOST_S)

    for is_array, what in busy.CASES.items():
        site = bench.busy_site(busy.RUNS, is_array)
        site.renew()
        times_s = _timed(site, site.settings.paths.shared_dir, _own_pages(is_array))
        yield slowest(f"Slowest page for {what}: CPU", times_s, MOST_S)


def _save_pages(settings):
    """Saves those of the collector's pages that are timed. All of them would take many passes."""
    folders = AccountFolders(SharedDirectory(settings))
    due = [
        (view, tree)
        for view, tree in saved_pages._due(settings, folders, time.time())
        if view.place.account in (ROOT, _LARGEST, _SMALLEST) and view.period.key == DEFAULT
    ]
    saved_pages._save(settings, folders, due, math.inf)


def _own_pages(is_array):
    script = f"/home/{USER}/{'train.sh' if is_array else 'train0.sh'}"
    key = script_workload(month_inventory().cluster, UID, script).key
    return {
        "My jobs": ("/", "gpueff fix"),
        "a workload": (f"/workload/{key}", "gpueff fix"),
        "a job": (f"/job/{FIRST_ID}", "busy"),
    }


def _timed(site, shared_dir, pages):
    """The server's own CPU time for each page, which leaves out sacct's."""
    config = site.folder / "login.toml"
    paths = {"shared_dir": shared_dir, "database": site.folder / "absent.db"}
    config.write_text(site.config.read_text() + toml_text({"paths": paths}))
    client = create_app(_UsersSource(str(config))).test_client()
    return {
        name: min(_request_s(client, *page) for _ in range(ROUNDS)) for name, page in pages.items()
    }


def _request_s(client, url, proof):
    began_s = time.process_time()
    response = client.get(url)
    if response.status_code != 200 or proof not in response.text:
        raise RuntimeError(f"{url} shows something else:\n{response.text[-3000:]}")
    return time.process_time() - began_s
