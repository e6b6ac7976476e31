"""Late hooks and wrong clocks add nothing to a run, and take nothing from it."""

import pytest

from tests.rigs.lab import Site, a100_node, faults
from tests.rigs.lab.helpers import collected, held_job, load, query, release, stored, wait_measured

ON_N1 = ("--gres=gpu:1", "-w", "n1")


@pytest.fixture(scope="module")
def lab(open_lab):
    nodes, settings = [a100_node("n1"), a100_node("n2")], {"recorder": {"interval_s": 1}}
    site = Site(nodes, {"gpu": "Nodes=n[1-2]"}, several_hosts=True, settings=settings)
    with open_lab(site) as lab:
        yield lab


def test_nothing_counts_while_the_sites_epilog_runs(lab):
    with faults.epilog_late(lab, "n1", 8), faults.epilog_late(lab, "n2", 8):
        batch = lab.sbatch(f"srun {load(90, seconds=8)}", "--gres=gpu:1", "--nodes=2")
        lab.run(f"srun --gres=gpu:1 --job-name=bare {load(90, seconds=8)}", "alice")
        lab.wait(batch, bare := str(int(batch) + 1))
    for job in (batch, bare):
        (row,) = collected(lab, job)
        for gpu in query(lab, "SELECT * FROM run_gpus WHERE job_id = ?", job):
            assert gpu["covered_s"] <= row["elapsed_s"] + 1
            # All that was read beyond the work is the job's own start.
            assert gpu["covered_s"] * (1 - gpu["util_pct"] / 90) <= row["elapsed_s"] - 8 + 1.5
        assert row["util_pct"] > 45


def test_the_cards_are_let_go_before_a_late_epilog(lab):
    with faults.epilog_late(lab, "n1", 10):
        job = held_job(lab, *ON_N1)
        wait_measured(lab, job, 4)
        (lab.home("alice") / f"release-{job}").touch()
        lab.wait_for(lambda: not lab.machine("n1").in_use(), "the recorder to close NVML")
        assert lab.states(job) == ["COMPLETING"]
        lab.wait(job)
    assert collected(lab, job)[0]["mem_peak_mib"] == 4096


@pytest.mark.parametrize("offset_s", [20, -200])
def test_each_run_keeps_its_figures_on_a_node_whose_clock_is_off(lab, offset_s):
    script = f"""
        [ $SLURM_RESTART_COUNT ] && exec {load(10, 2000, 4)}
        {load(90, 1000, 8)}; scontrol requeue $SLURM_JOB_ID; sleep 60
    """
    with faults.clock_skewed(lab, "n1", offset_s):
        job = lab.sbatch(script, *ON_N1, "--requeue")
        lab.wait_running(job)
        lab.wait_for(lambda: lab.states(job) == ["PENDING"])
        lab.run(f"sleep 3; scontrol update jobid={job} starttime=now")
        lab.wait(job)
        lab.wait_for(lambda: len(collected(lab, job)) == 2, "both runs to be stored")
        on_node = lab.gpueff("doctor", user="root", host="n1", check=False).stdout
    first, second = stored(lab, job)
    assert (first["mem_peak_mib"], second["mem_peak_mib"]) == (1000, 2000)
    assert first["util_pct"] > 60 > 10.5 > second["util_pct"] > 4
    side = "ahead of" if offset_s > 0 else "behind"
    assert f"s {side} slurmctld's" in on_node
    on_collector = lab.gpueff("doctor", user="root", check=False).stdout
    assert "n1: about" in on_collector
    assert "This host's clock" not in on_collector


def test_doctor_forgets_a_clock_that_has_been_set(lab):
    release(lab, job := held_job(lab, *ON_N1))
    collected(lab, job)
    assert "wrong clock" not in lab.gpueff("doctor", user="root", check=False).stdout
