"""A run that is stored again can change its workload, and leave the old one without runs."""

from gpueff.model.workload import workload_of
from gpueff.spool.workloads import read_history
from tests.gpueff.collector.test_histories import ALICE, Site


def test_a_workload_that_lost_its_only_run_does_not_fail_later_passes(tmp_path):
    site = Site(tmp_path)
    (first,) = site.add(site.run(workload=None, name="finetune"))
    assert read_history(site.settings, "lab", ALICE, workload_of(first.job).key)
    site.add(site.run(start=first.job.start, job_id_raw=first.job.job_id_raw))
    site.configure("[advice]\nworkload_runs = 5\n")
    site.collect()
    assert [run.job_id_raw for run in site.history().runs] == [first.job.job_id_raw]
