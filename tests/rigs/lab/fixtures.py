"""pytest's side of the lab: fixtures, the `lab` marker, and the daemons' logs on failure."""

import contextlib
import os
from collections import Counter

import pytest

from tests.rigs.lab import Lab
from tests.rigs.lab.cluster import why_no_lab

RUNNING = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def open_lab(pytestconfig):
    """`with open_lab(site) as lab`, for a fixture of any scope."""
    if reason := why_no_lab():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"the Slurm lab cannot run: {reason}")
    running = pytestconfig.stash.setdefault(RUNNING, [])

    @contextlib.contextmanager
    def open_lab(site=None):
        with Lab(site) as lab:
            running.append(lab)
            try:
                yield lab
            finally:
                running.remove(lab)

    return open_lab


@pytest.fixture
def make_lab(open_lab):
    """`make_lab(site)` starts a lab that lasts for one test."""
    with contextlib.ExitStack() as stack:
        yield lambda site=None: stack.enter_context(open_lab(site))


@pytest.fixture(scope="session")
def lab(open_lab):
    """The default site, shared by all tests."""
    with open_lab() as lab:
        yield lab


@pytest.fixture(autouse=True)
def _undo_settings(request):
    """Keep what one test sets in a shared lab's gpueff.toml from the next."""
    labs = request.config.stash.get(RUNNING, [])
    before = {lab.config: lab.config.read_bytes() for lab in labs if lab.config.exists()}
    yield
    for path, content in before.items():
        if path.parent.exists():
            path.write_bytes(content)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "open_lab" in item.fixturenames:
            item.add_marker(pytest.mark.lab)
    # Files with a lab take longest, so workers start them first, and the rest fills the gaps.
    with_lab = Counter(item.path for item in items if item.get_closest_marker("lab"))
    items.sort(key=lambda item: -with_lab[item.path])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and item.get_closest_marker("lab"):
        for lab in item.config.stash.get(RUNNING, []):
            report.sections.append((f"logs of {lab.root.name}", lab.log_tails()))
    return report
