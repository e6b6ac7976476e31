"""`gpueff record` in a job that is only an environment. It has one node, so Slurm is not asked."""

import os
import subprocess
import sys

import pytest

from gpueff.spool.local import NodeDirectory
from gpueff.standalone.record.place import Place, claim_node

JOB = {
    "SLURM_JOB_ID": "41",
    "SLURM_JOB_NUM_NODES": "1",
    "SLURM_JOB_GPUS": "0",
    "SLURMD_NODENAME": "n1",
    "SLURM_CLUSTER_NAME": "Lab",
}


@pytest.fixture
def record(tmp_path):
    config = tmp_path / "gpueff.toml"
    config.write_text(f'[paths]\nlocal_dir = "{tmp_path}/local"\n[slurm]\nbin_dir = "{tmp_path}"\n')

    def run(job):
        env = {"GPUEFF_CONFIG": str(config), "XDG_STATE_HOME": str(tmp_path / "state"), **job}
        command = [sys.executable, "-m", "gpueff", "record"]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    return run


def test_outside_a_job_it_says_where_it_belongs(record):
    done = record({})
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "batch script" in line


def test_where_the_sites_hooks_record_it_does_nothing(record, tmp_path):
    os.makedirs(NodeDirectory(str(tmp_path / "local"), "n1").job(41))
    done = record(JOB)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not (tmp_path / "state").exists()


def test_a_node_is_claimed_once_for_each_run(tmp_path):
    def claim(**changes):
        return claim_node(Place(JOB | {"SLURM_CLUSTER_NAME": str(tmp_path)} | changes, 41))

    with claim(), claim(SLURM_RESTART_COUNT="1"), claim(SLURMD_NODENAME="n2"):
        assert claim() is None
    with claim():
        pass


def test_one_nodes_gpus_and_cpus_are_not_given_as_the_jobs():
    environ = JOB | {"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_CPUS_ON_NODE": "4"}
    place = Place(environ, 41)
    job = place.job(place.new_record())
    assert (job.cluster, job.nodes, job.gpu_count, job.cpus) == ("lab", ["n1", "n2"], None, None)
