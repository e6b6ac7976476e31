"""`[comment] format = "js1"`, for sites that use Jobstats' tools."""

import pytest

from tests.rigs.lab import Site, a100_node, slurm_version
from tests.rigs.lab.helpers import load, stored


@pytest.fixture
def finished(make_lab):
    site = Site(
        nodes=[a100_node("n1")],
        partitions={"gpu": "Nodes=n1"},
        slurm_conf=["JobAcctGatherFrequency=1"],
        settings={"comment": {"format": "js1"}},
    )
    lab = make_lab(site)
    job = lab.sbatch(load(60, 20480, 6), "--gres=gpu:2")
    lab.wait_for(lambda: stored(lab, job))
    lab.settle()
    return lab, job


def test_reportseff_shows_our_figures_or_the_format_is_refused(finished):
    lab, job = finished
    if slurm_version() < (23, 2):
        refusal = lab.gpueff("collect", user="root", check=False)
        assert refusal.returncode == 1
        assert "needs Slurm 23.02 or later" in refusal.stderr
        assert lab.sacct(job, "JobID,AdminComment") == [{"JobID": job, "AdminComment": ""}]
        return
    (whole,) = lab.runs(job)
    assert lab.comment(job).startswith("JS1:H4sI")
    reportseff = [lab.python, "-c", "from reportseff.console import main; main()"]
    table = lab.run([*reportseff, "--parsable", "--format=GPUEff,GPUMem", job], "alice").stdout
    util, memory = (float(cell.rstrip("%")) for cell in table.split()[-1].strip("|").split("|"))
    assert (util, memory) == (pytest.approx(whole["util_pct"], abs=0.15), 25)
    lab.run(f"rm -r {lab.prefix}/shared/archive/lab; chmod o-r {lab.prefix}/gpueff.db")
    (read_back,) = lab.runs(job)
    assert read_back["partial"]
    assert read_back["util_pct"] == pytest.approx(whole["util_pct"], abs=0.1)
