"""A host whose gpueff.toml has lost [hooks] must not put an end to the site's own programs."""

import shutil

import pytest


@pytest.fixture
def site(machine):
    """The collector's host has chained /site/p, and slurm.conf names gpueff's Prolog."""
    machine.paths = f'[paths]\nshared_dir = "{machine.root}/nfs"\n'
    machine.has_slurm("22.05", "Prolog=/site/p")
    machine.configure(machine.paths)
    machine.setup()
    machine.has_slurm("22.05", f"Prolog={machine.prefix}/hooks/prolog")
    return machine


def rebuild(site, hooks=""):
    shutil.rmtree(site.prefix / "hooks")
    site.configure(site.paths + hooks)


@pytest.mark.parametrize(
    ("hooks", "options"),
    [
        ("", ["--no-database"]),
        ('[hooks]\nprolog = ""', ["--no-database"]),
        ('[hooks]\nprolog = "/site/old"', ["--no-database"]),
        ("", []),
    ],
)
def test_setup_refuses_a_file_that_lacks_the_sites_chain(site, hooks, options):
    rebuild(site, hooks)
    done = site.gpueff("setup", "--prefix", site.prefix, *options)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert 'prolog = "/site/p"' in done.stderr
    assert not (site.prefix / "hooks").exists()
    site.configure(site.paths + '[hooks]\nprolog = "/site/p"')
    site.setup(*options)
    assert "gpueff_chained=/site/p\n" in (site.prefix / "hooks/prolog").read_text()


def test_doctor_finds_a_node_that_was_built_without_the_shared_directory(site):
    rebuild(site)
    (site.root / "nfs").rename(site.root / "away")
    site.setup("--no-database")
    (site.root / "away").rename(site.root / "nfs")
    done = site.gpueff("doctor", "--config", site.config)
    assert "FAULT gpueff's Prolog calls /site/p on this site" in " ".join(done.stdout.split())


def test_the_collectors_host_can_end_the_chain(site):
    site.configure(site.paths + '[hooks]\nprolog = ""')
    site.setup()
    rebuild(site)
    site.setup("--no-database")
    assert "gpueff_chained=''\n" in (site.prefix / "hooks/prolog").read_text()


def test_a_program_that_slurm_runs_itself_needs_no_chain(site):
    site.has_slurm("24.05", "Prolog=/site/p", f"Prolog={site.prefix}/hooks/prolog")
    rebuild(site)
    assert site.setup("--no-database")[:2] == ["Prolog=/site/p", "Prolog=H/prolog"]


@pytest.mark.parametrize("content", ["", '{"programs": {"prolog": "/si', "[1]"])
def test_doctor_names_a_damaged_chain_and_setup_mends_it(site, content):
    def doctor():
        return " ".join(site.gpueff("doctor", "--config", site.config).stdout.split())

    (site.root / "nfs/hooks.json").write_text(content)
    assert "warning The published [hooks] are damaged" in doctor()
    site.setup()
    assert "are damaged" not in doctor()
