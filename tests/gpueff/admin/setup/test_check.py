"""`setup --check` and "unchanged", held against what happens to the files."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest

from gpueff.cli.main import main
from gpueff.store.database import open_database
from tests.gpueff.admin.setup.conftest import Machine
from tests.rigs.file_tree import snapshot
from tests.rigs.lab.lab import HOOK_LINE

IS_ROOT = os.geteuid() == 0
CLUSTER = "ClusterName=test\nSlurmctldHost={controller}\nNodeName={node} Gres=gpu:1\n"
HERE = os.uname().nodename.partition(".")[0]


@pytest.fixture
def machine(monkeypatch, capsys):
    """In a folder that the account can enter. Setup runs in this process, which is quicker."""

    def run(*options):
        code = main(["setup", "--prefix", str(machine.prefix), *options])
        machine.output = capsys.readouterr().out
        machine.words = " ".join(machine.output.split())
        return code

    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory() as root:
        os.chmod(root, 0o755)
        machine = Machine(Path(root))
        machine.run, machine.shared = run, machine.root / "nfs"
        machine.settings = f'[paths]\nshared_dir = "{machine.shared}"\n[service]\n'
        machine.settings += 'account = "nobody"\n' if IS_ROOT else ""
        machine.has_slurm("23.02")
        for name, value in {**machine.env, "XDG_DATA_HOME": f"{root}/data"}.items():
            monkeypatch.setenv(name, value)
        yield machine
    os.umask(umask)


def expect(machine, is_due, *options):
    """The check touches nothing and foretells what setup does; after that, nothing is due."""
    before = snapshot(machine.root)
    assert machine.run("--check", *options) == (3 if is_due else 0)
    assert snapshot(machine.root) == before
    assert machine.output.startswith("Setup would change:" if is_due else "gpueff is unchanged")
    assert not (is_due and HOOK_LINE.search(machine.output))
    assert machine.run(*options) == 0
    assert machine.output.startswith("Setup changed:" if is_due else "gpueff is unchanged")
    assert (snapshot(machine.root) != before) == is_due
    if is_due:
        expect(machine, False, *options)


@pytest.mark.parametrize("options", [[], ["--no-database"], ["--image"]])
@pytest.mark.parametrize("is_cluster", [False, True])
def test_a_bare_host(machine, options, is_cluster):
    machine.has_slurm("23.02", "Prolog=/site/p")
    if is_cluster:
        machine.configure(machine.settings)
    expect(machine, True, *options)


def append(path, text):
    path.write_text(path.read_text() + text)


def replace_database(machine):
    database = (machine.prefix / "gpueff.db").resolve()
    os.rename(shutil.copy(database, machine.root / "backup"), database)


def make_old_database(machine):
    database = (machine.prefix / "gpueff.db").resolve()
    database.write_bytes(b"")
    sample = Path(__file__).parents[3] / "stored/format-1/database.sql"
    with contextlib.closing(sqlite3.connect(database)) as db:
        db.executescript(sample.read_text())


def make_own_import(machine):
    (machine.root / "data/gpueff").mkdir(parents=True)
    with open_database(str(machine.root / "data/gpueff/gpueff.db"), write=True):
        pass


DUE = {
    "stub edited": lambda m: append(m.prefix / "hooks/epilog", "# mine\n"),
    "stub not executable": lambda m: (m.prefix / "hooks/prolog").chmod(0o644),
    "filter gone": lambda m: (m.prefix / "hooks/cli_filter.lua").unlink(),
    "app gone": lambda m: shutil.rmtree(m.prefix / "ondemand-app"),
    "app not executable": lambda m: (m.prefix / "ondemand-app/bin/python").chmod(0o644),
    "hook setting": lambda m: append(m.config, "[hooks]\ndeadline_s = 9\n"),
    "site opened": lambda m: m.configure(f'{m.settings}access = "open"\n'),
    "new hook in Slurm": lambda m: m.has_slurm("23.02", "Epilog=/site/e"),
    "marker gone": lambda m: (m.prefix / ".gpueff-prefix").unlink(),
    "folder gone": lambda m: (m.shared / "snooze").rmdir(),
    "folder open": lambda m: (m.shared / "inbox").chmod(0o777),
    "shared gone": lambda m: shutil.rmtree(m.shared),
    "chain gone": lambda m: (m.shared / "hooks.json").unlink(),
    "inventory gone": lambda m: (m.shared / "inventory.json").unlink(),
    "local gone": lambda m: shutil.rmtree(m.prefix / "local"),
    "database gone": lambda m: (m.prefix / "gpueff.db").resolve().unlink(),
    "database readable": lambda m: (m.prefix / "gpueff.db").chmod(0o644),
    "database old": make_old_database,
    "own import": make_own_import,
}
if IS_ROOT:
    DUE["database put back by root"] = replace_database
    DUE["folder root's"] = lambda m: os.chown(m.shared / "archive", 0, 0)
NOT_DUE = {
    "other setting": lambda m: append(m.config, "[advice]\nmin_elapsed_s = 1\n"),
    "inventory renewed": lambda m: append(m.shared / "inventory.json", "\n"),
    "database damaged": lambda m: (m.prefix / "gpueff.db").write_text("not SQLite" * 100),
}


@pytest.mark.parametrize("event", [*DUE, *NOT_DUE])
def test_after_an_event(machine, event):
    machine.configure(machine.settings)
    machine.run()
    (DUE | NOT_DUE)[event](machine)
    expect(machine, event in DUE)


def test_what_setup_would_refuse_fails_the_check(machine):
    machine.configure('[hooks]\nprolog = "p.sh"')
    before = snapshot(machine.root)
    assert machine.run("--check") == 1
    assert snapshot(machine.root) == before


@pytest.mark.parametrize(
    ("controller", "node", "option", "kind", "steps"),
    [
        ("far", "g1", None, "the collector's host", {"Prolog=", "cron.d", "--submit", "sbatch"}),
        (HERE, "g1", "--no-database", "slurmctld's host", {"Prolog=", "sbatch"}),
        ("far", HERE, "--no-database", "a compute node", {"lacks gpueff's"}),
        ("far", "g1", "--no-database", "a login node", {"lacks gpueff's", "sbatch"}),
        (HERE, "g1", "--image", "an image for diskless nodes", {"Boot"}),
    ],
)
def test_a_host_gets_only_its_own_steps(machine, controller, node, option, kind, steps):
    machine.slurm_conf.write_text(CLUSTER.format(controller=controller, node=node))
    machine.configure(machine.settings)
    machine.run(*filter(None, [option]))
    assert f"Steps for {kind}:" in machine.words
    signs = ("Prolog=", "cron.d", "--submit", "sbatch", "lacks gpueff's", "Boot")
    assert {sign for sign in signs if sign in machine.words} == steps
    assert ("not mounted" in machine.words) == (option == "--no-database")
