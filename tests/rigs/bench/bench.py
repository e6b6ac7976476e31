"""What the benchmarks share: installed programs, scratch space, labs and large sites."""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from tests.rigs.bench.many_runs import make_site
from tests.rigs.busy_user import BusySite, many_runs
from tests.rigs.lab import Lab, Site
from tests.rigs.lab.install import CHECKOUT

BUILD = CHECKOUT / "build" / "bench"
PROBES = Path(__file__).with_name("probes")
PEERS = ("nvitop-exporter==1.7.2", "gpustat==1.1.1", "reportseff==2.10.3")


def _install(environment, *arguments):
    """Gives the environment's bin/. pip byte-compiles what it installs."""
    pip = [environment / "bin" / "pip", "-qq", "--disable-pip-version-check"]
    if not pip[0].exists():
        venv.create(environment, symlinks=True, with_pip=True)
        # Its .pth file slows the bare start, which would flatter the hooks.
        subprocess.run([*pip, "uninstall", "--yes", "setuptools"], check=True)
    subprocess.run([*pip, "install", *arguments], check=True)
    return environment / "bin"


class _InstalledLab(Lab):
    """Its gpueff is the wheel's, and so the stubs name that one's Python."""

    def __init__(self, site, gpueff):
        super().__init__(site)
        (self.root / "installed").mkdir()
        (self.root / "installed" / "gpueff").symlink_to(gpueff)
        self.env["PATH"] = f"{self.root / 'installed'}:{self.env['PATH']}"


class Bench:
    def __enter__(self):
        os.umask(0o022)  # The lab's users run what is installed here.
        self.scratch = Path(tempfile.mkdtemp(prefix="gpueff-bench-", dir="/tmp"))
        self.scratch.chmod(0o755)
        self._busy_sites = {}
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.scratch)

    @functools.cached_property
    def gpueff(self):
        """The command, from a wheel of the working tree and with no extras."""
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-qq"]
        subprocess.run([*build, "-o", self.scratch, CHECKOUT], check=True, stdout=sys.stderr)
        (wheel,) = self.scratch.glob("*.whl")
        _install(BUILD / "gpueff", "--constraint", CHECKOUT / "requirements-dev.txt", wheel)
        return _install(BUILD / "gpueff", "--force-reinstall", "--no-deps", wheel) / "gpueff"

    @property
    def python(self):
        return self.gpueff.with_name("python")

    @functools.cached_property
    def peers(self):
        """The directory of their commands."""
        return _install(BUILD / "peers", *PEERS)

    @contextlib.contextmanager
    def lab(self, *nodes):
        """A cluster with a shared directory, and with every other setting at its default."""
        partitions = {"gpu": f"Nodes={','.join(node.name for node in nodes)}"}
        with _InstalledLab(Site(nodes, partitions, several_hosts=True), self.gpueff) as lab:
            yield lab

    def site(self, run_count):
        """The gpueff.toml of a site with so many judged runs."""
        config = self.scratch / f"site-{run_count}" / "gpueff.toml"
        return config if config.exists() else make_site(config.parent, run_count)

    def busy_site(self, run_count, is_array):
        """A site whose one user has so many runs."""
        name = f"{'array' if is_array else 'jobs'}-{run_count}"
        if name not in self._busy_sites:
            self._busy_sites[name] = BusySite(self.scratch / name)
            self._busy_sites[name].store(many_runs(run_count, is_array))
        return self._busy_sites[name]
