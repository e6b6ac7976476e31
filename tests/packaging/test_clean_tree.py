"""Installs, upgrades and removes the packages in fresh Debian trees and a lab. Slow; needs root:

GPUEFF_CLEAN_TREES="bookworm trixie" .venv/bin/pytest tests/packaging
"""

import os
import re
import shutil
import subprocess

import pytest

from gpueff import __version__
from tests.rigs.lab import Site, a100_node
from tests.rigs.lab.install import CHECKOUT
from tests.rigs.lab.lab import HOOK_LINE
from tests.rigs.lab.slurm_conf import with_lines
from tests.rigs.matrix.tree import CACHE, Tree

SUITES = os.environ.get("GPUEFF_CLEAN_TREES", "").split()
pytestmark = pytest.mark.skipif(not SUITES, reason="GPUEFF_CLEAN_TREES names no Debian release")

DEB = f"/packages/gpueff_{__version__}-{{}}_all.deb"
RPM = f"/packages/gpueff-{__version__}-{{}}.noarch.rpm"
GPU_JOB = "SLURM_JOB_ID=7 SLURM_JOB_UID=0 SLURM_JOB_GPUS=0 SLURMD_NODENAME=n1"
TIMERS = "systemctl is-enabled gpueff-collect.timer gpueff-notify.timer || :"


class CleanTree(Tree):
    """A copy, for one test, of a minimal tree with Python and systemd's tools."""

    def __init__(self, suite, path):
        super().__init__(suite)
        base, self.path = CACHE / f"clean-{suite}", path
        if not base.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            options = ["--variant=minbase", "--include=python3,passwd,systemd,man-db"]
            debootstrap = ["debootstrap", *options, suite, base.with_suffix(".new"), "", "sid"]
            subprocess.run(["unshare", "--mount", *debootstrap], check=True)
            base.with_suffix(".new").rename(base)
        subprocess.run(["cp", "-a", base, path], check=True)
        self._borrow_files()

    def sh(self, script, network=False):
        """Gives what it printed."""
        offline = [] if network else ["unshare", "--net"]
        status = self.run(*offline, "sh", "-ec", f"cd /; exec > said 2>&1; {script}", check=False)
        said = (self.path / "said").read_text()
        assert status == 0, said
        return said


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    builds = [
        subprocess.Popen(
            CHECKOUT / "packaging" / kind / "build",
            env={**os.environ, "DIST": str(dist), "RELEASE": release},
        )
        for kind in ("deb", "rpm")
        for release in "12"
    ]
    assert [build.wait() for build in builds] == [0] * 4
    return dist


@pytest.fixture(params=SUITES)
def tree(request, packages, tmp_path):
    tree = CleanTree(request.param, tmp_path / "tree")
    shutil.copytree(packages, tree.path / "packages")
    yield tree
    shutil.rmtree(tree.path)


def live_through(tree, install, upgrade, remove):
    assert not re.search("warning|error", tree.sh(install), re.I)
    assert tree.sh("id gpueff") == "uid=60900(gpueff) gid=60900(gpueff) groups=60900(gpueff)\n"
    assert tree.sh(TIMERS).split() == ["enabled", "disabled"]
    assert tree.sh("systemd-analyze verify /usr/lib/systemd/system/gpueff-*") == ""
    assert "interval_s" in tree.sh("man gpueff gpueff.toml")
    assert list(tree.path.glob("usr/lib/gpueff/lib/python3/*/gpueff/__pycache__/hook.*.pyc"))
    assert not list(tree.path.glob("usr/lib/gpueff/**/*.so"))
    demo = (
        "gpueff demo; gpueff demo --site-report --html /tmp/site.html; gpueff watch --demo --once"
    )
    assert "#SBATCH" in tree.sh(f"runuser -u nobody -- sh -ec '{demo}'")

    own = "printf '#!/bin/sh\\necho site\\n' > /own; chmod +x /own"
    edit = """sed -i 's|^#prolog = .*|prolog = "/own"|' /etc/gpueff/gpueff.toml"""
    tree.sh(f"{own}; gpueff setup; {edit}; gpueff setup")
    hooks = "; ".join(f"{GPU_JOB} /etc/gpueff/hooks/{name}" for name in ("prolog", "epilog"))
    tree.sh(f"{GPU_JOB} /etc/gpueff/hooks/prolog; test -d /var/lib/gpueff/local/n1/jobs/7")
    kept = "cat /etc/gpueff/gpueff.toml /etc/gpueff/hooks/*; cksum /var/lib/gpueff/gpueff.db"
    before = tree.sh(kept)

    tree.sh("echo '# older' >> /etc/gpueff/hooks/prolog")
    tree.sh("systemctl disable gpueff-collect.timer; systemctl enable gpueff-notify.timer")
    assert not re.search("warning|error", tree.sh(upgrade), re.I)
    assert tree.sh(kept) == before
    assert tree.sh(TIMERS).split() == ["disabled", "enabled"]
    assert list(tree.path.glob("usr/lib/gpueff/**/hook.*.pyc"))

    assert not re.search("warning|error", tree.sh(remove), re.I)
    assert tree.sh("find /usr /etc/systemd -name '*gpueff*'") == ""
    assert tree.sh(kept) == before
    assert tree.sh(f"{hooks}; {GPU_JOB} /etc/gpueff/hooks/task-epilog") == "site\n"


def test_the_deb(tree):
    install, upgrade = (f"dpkg --install {DEB.format(release)}" for release in "12")
    live_through(tree, install, upgrade, "dpkg --remove gpueff; dpkg --purge gpueff")


@pytest.mark.parametrize(
    ("install", "remove"),
    [
        ("dpkg --force-depends --install gpueff_*-{}_all.deb", "dpkg --purge gpueff"),
        ("rpm --force-debian --nodeps -U gpueff-*-{}.noarch.rpm", "rpm --force-debian -e gpueff"),
    ],
    ids=["deb", "rpm"],
)
def test_slurm_jobs_through_a_package(packages, make_lab, install, remove):
    nothing = {"install": False, "setup": False, "service_account": False}
    lab = make_lab(Site([a100_node("n1")], {"gpu": "Nodes=n1"}, **nothing))

    def sh(script):
        return lab.run(["sh", "-ec", script], host="n1", env={"GPUEFF_CONFIG": None}).stdout

    # This node's own /usr, and a list of packages that is empty: the lab hides /var/lib.
    sh(
        "mkdir -p /run/upper /run/work /var/lib/dpkg; touch /var/lib/dpkg/status\n"
        "mount -t overlay -o lowerdir=/usr,upperdir=/run/upper,workdir=/run/work usr /usr"
    )
    install = f"cd {packages}; {install}"
    steps = sh(f"{install.format(1)}; gpueff setup")
    sh(re.search("sacctmgr .*", steps)[0])
    lab.conf_path().write_text(with_lines(lab.conf_path().read_text(), HOOK_LINE.findall(steps)))
    lab.restart("slurmctld", "n1")
    assert "sacct has its comment" in sh(re.search("/usr/bin/gpueff doctor .*", steps)[0])

    until_told = "gpu-load --util 50 --seconds 600 &\nuntil [ -e go ]; do sleep 0.2; done; kill $!"
    lab.wait_running(job := lab.sbatch(until_told, "--gres=gpu:1"))
    snapshot = lab.path(f"/var/lib/gpueff/local/n1/snapshots/{job}.json", "n1")
    lab.wait_for(lambda: snapshot.exists() and '"busy_s"' in snapshot.read_text())
    sh(install.format(2))
    (lab.home("alice") / "go").touch()
    assert re.match(r"gpueff1 util=[1-5]\d", lab.comment(job))
    assert "GPU Efficiency" in sh(f"gpueff {job}")

    sh(remove)
    lab.wait(job := lab.sbatch("true", "--gres=gpu:1"))
    assert (lab.sacct(job, "State"), lab.drained_nodes()) == ([{"State": "COMPLETED"}], {})


def test_the_rpm_as_far_as_debian_can(tree):
    if not (tree.path / "usr/bin/python3.11").exists():
        pytest.skip("this release has no python3.11")
    tree.sh(f"{CHECKOUT}/packaging/apt-install rpm", network=True)
    install, upgrade = (f"rpm --force-debian --nodeps -U {RPM.format(release)}" for release in "12")
    live_through(tree, install, upgrade, "rpm --force-debian --erase gpueff")


def test_the_sites_account_is_used_and_a_taken_uid_is_told(tree):
    again = f"dpkg --install {DEB.format(1)}"
    tree.sh(f"useradd --uid 4321 gpueff; {again}")
    assert tree.sh("id -u gpueff") == "4321\n"
    said = tree.sh(f"userdel gpueff; useradd --uid 60900 other; {again}")
    uid = int(tree.sh("id -u gpueff"))
    assert f"uid 60900 is taken, so the account gpueff has uid {uid}." in said
    tree.sh(f"userdel gpueff; GPUEFF_UID=60901 {again}")
    assert tree.sh("id -u gpueff; id -g gpueff").split() == ["60901", "60901"]


def test_the_recipe_for_lmod(tree):
    section = (CHECKOUT / "docs/packages.md").read_text().partition("## A shared")[2]
    for_admin, for_user = re.findall(r"```sh\n(.*?)```", section, re.S)[:2]
    tree.sh(f"{CHECKOUT}/packaging/apt-install lmod python3-venv", network=True)
    tree._borrow_files()  # Installing ca-certificates rewrites one.
    tree.sh(f"cd {CHECKOUT}\n{for_admin}", network=True)
    script = f". /etc/profile.d/lmod.sh\n{for_user}command -v gpueff python3\n"
    (tree.path / "user.sh").write_text(script)
    said = tree.sh("runuser -u nobody -- bash /user.sh")
    assert "#SBATCH" in said
    assert said.split()[-2:] == ["/apps/gpueff/bin/gpueff", "/usr/bin/python3"]
    assert "=/apps/gpueff/venv/bin/python" in tree.sh("cat /etc/gpueff/hooks/prolog")
