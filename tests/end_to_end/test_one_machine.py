"""Without a timer, a shipper must see each record through to its comment, whoever moved it."""

import pytest

from tests.rigs.lab import Site, a100_node
from tests.rigs.lab.helpers import held_job, release, wait_measured

SITE = Site(
    [a100_node("n1"), a100_node("n2")],
    {"gpu": "Nodes=n[1-2]"},
    settings={"recorder": {"interval_s": 1}},
)
EPILOG_UP_TO_ITS_SHIPPER = """
import sys
from gpueff.slurm_hooks.lifecycle.finish import finish
from gpueff.spool.local import NodeDirectory
assert finish(NodeDirectory(sys.argv[1], "n1"), int(sys.argv[2]), wait_s=60)
"""


@pytest.fixture(scope="module")
def lab(open_lab):
    with open_lab(SITE) as lab:
        yield lab


@pytest.fixture
def job(lab):
    """Its record is in n1's outbox, and accounting does not have its end yet."""
    job = held_job(lab, "--gres=gpu:1", "--nodelist=n1")
    wait_measured(lab, job)
    lab.wait_for(
        lambda: all("gpueff.hook recorder" in each.command for each in lab.gpueff_processes())
    )
    lab.run([lab.python, "-c", EPILOG_UP_TO_ITS_SHIPPER, lab.prefix / "local", job], host="n1")
    return job


def assert_commented_once_it_ends(lab, job):
    assert [path.name.split("+")[1] for path in lab.prefix.glob("shared/inbox/*")] == [job]
    release(lab, job)
    lab.settle()
    assert lab.sacct(job, "AdminComment")[0]["AdminComment"].startswith("gpueff1 util=")


def test_a_record_that_another_jobs_pass_took_along(lab, job):
    other = lab.sbatch("true", "--gres=gpu:1", "--nodelist=n2")
    lab.wait(other)
    lab.comment(other)
    lab.wait_for(lambda: not list(lab.prefix.glob(f"shared/inbox/lab+{other}+*")))
    assert_commented_once_it_ends(lab, job)


def test_a_record_that_an_admin_took_before_its_shipper_was_up(lab, job):
    lab.gpueff("collect", user="root")
    status = lab.prefix / "shared/collector.json"
    before = status.read_text()
    shipper = [lab.python, "-I", "-m", "gpueff.hook", "shipper"]
    pid = lab.spawn([*shipper, lab.config, lab.prefix / "local", "n1"], "shipper", host="n1")
    lab.wait_for(lambda: status.read_text() != before or not lab.alive(pid))
    assert_commented_once_it_ends(lab, job)
