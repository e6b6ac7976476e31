import os

import pytest

from gpueff.spool.voids import void_reason
from tests.reports.site.stored_site import DAY, HOUR, gpu, run, task, unrecorded
from tests.rigs.builders import START


def void(site, *words):
    assert site.gpueff("void", *words) == 0, site.err
    return site.out


def wasted(site):
    return site.report()["total"]["wasted_gpu_hours"]


def test_a_voided_job_leaves_the_waste_until_that_is_undone(site):
    voided, other = run(job_id_raw=7), run(gpu(0, 3))
    site.store(voided, other)
    assert wasted(site) == 13
    assert "It covers 1 run so far" in void(site, "slurm-7.out", "--reason", "driver was broken")
    assert site.rows("SELECT finding FROM runs WHERE job_id = '7'") == [(None,)]
    total = site.report()["total"]
    assert (total["wasted_gpu_hours"], total["allocated_gpu_hours"]) == (3, 13)
    assert "Voided by an admin, and not counted as waste: 1 run." in site.text()
    assert [void_reason(each, site.settings) for each in (voided, other)] == [
        "driver was broken",
        None,
    ]
    assert void(site).startswith("Void 1: job 7 on lab")
    void(site, "--undo", 1)
    assert (wasted(site), void_reason(voided, site.settings)) == (13, None)
    assert void(site, "--list") == "Nothing is voided.\n"


def test_the_jobs_report_says_so(site):
    site.store(run(job_id_raw=7))
    void(site, 7, "--reason", "driver was broken")
    assert site.gpueff(7) == 0, site.err
    assert "driver was broken" in " ".join(site.out.split())


def test_nodes_are_voided_for_a_period_also_for_runs_stored_later(site):
    inside = [run(nodes=["n1"]), unrecorded(nodes=["n2"], start=START - 9 * HOUR)]
    outside = [run(nodes=["n3"]), run(nodes=["n1"], start=START + DAY)]
    site.store(*inside, *outside)
    assert wasted(site) == 30
    said = void(site, "--node", "n[1-2]", "-S", START, "-E", START + DAY, "--reason", "cooling")
    assert "node n[1-2]" in said
    assert "It covers 2 runs" in said
    inside += [run(nodes=["n2"]), run(nodes=["n2"], end=None)]
    site.store(inside[2])
    assert (wasted(site), site.report()["total"]["voided_runs"]) == (20, 3)
    reasons = [void_reason(each, site.settings) for each in inside + outside]
    assert reasons == ["cooling"] * 4 + [None] * 2


def test_an_array_is_judged_without_its_voided_task(site):
    site.store(task(0, gpu(95)), task(1, gpu(0, 100)))
    assert wasted(site) > 0
    void(site, "200_1", "--reason", "bad node")
    assert wasted(site) == 0
    void(site, "--undo", 1)
    assert wasted(site) > 0


def test_an_arrays_id_covers_its_later_tasks_but_no_one_elses_job(site):
    site.store(task(0))
    void(site, 200, "--reason", "agreed")
    site.store(task(1), run(gpu(0, 4), job_id_raw=200, user="bob", uid=2002, start=START + DAY))
    assert wasted(site) == 4


def test_one_run_of_a_requeued_job(site):
    first = run(job_id_raw=400, state="REQUEUED")
    site.store(first, run(gpu(0, 3), job_id_raw=400, start=START + DAY))
    void(site, 400, "-E", START + DAY, "--reason", "node failed")
    assert wasted(site) == 3


def test_on_a_closed_site_only_the_owner_reads_a_jobs_void(site):
    os.chmod(site.root / "shared" / "archive", 0o711)
    site.store(run(job_id_raw=7))
    void(site, 7, "--reason", "private")
    modes = {path.name: path.stat().st_mode & 0o007 for path in site.root.glob("shared/voids/*")}
    assert modes == {"2001.json": 0}


def test_a_void_that_cannot_be_published_is_not_made(site):
    site.store(run(job_id_raw=7))
    (site.root / "shared" / "voids").touch()
    assert site.gpueff("void", 7, "--reason", "why") == 1
    assert wasted(site) == 10


def test_a_reason_stays_text(site):
    site.store(run(job_id_raw=7))
    assert "a\\x1b[2J b'; DROP" in void(site, 7, "--reason", "a\x1b[2J\nb'; DROP")


@pytest.mark.parametrize(
    ("words", "exit_code", "message"),
    [
        (["7"], 2, "needs a --reason"),
        (["7", "--reason", "x" * 501], 2, "at most 500"),
        (["7", "--node", "n1", "--reason", "x"], 2, "not allowed with"),
        (["8", "--reason", "x"], 1, "there is no Slurm"),
        (["--reason", "x"], 2, "name a job or --node"),
        (["--node", "n1", "--reason", "x"], 2, "needs -S"),
        (["--node", "n[1-", "-S", "today", "--reason", "x"], 2, "not a host list"),
        (["--node", "n[1-999999999]", "-S", "today", "--reason", "x"], 2, "more than 100,000"),
        (["--node", "r[1-999]n[1-999]", "-S", "today", "--reason", "x"], 2, "more than 100,000"),
        (["--node", "n" + "[0,1,2,3,4,5,6,7,8,9]" * 9, "-S", "today", "--reason", "x"], 2, "more"),
        (["--node", "n1", "-S", "today", "-E", "yesterday", "--reason", "x"], 2, "ends before"),
        (["--undo", "99999999999999999999"], 1, "there is no void"),
    ],
)
def test_mistakes_get_one_line(site, words, exit_code, message):
    site.store(run(job_id_raw=7))
    assert site.gpueff("void", *words) == exit_code
    assert message in site.err
    assert site.err.count("\n") == 1
    assert site.rows("SELECT * FROM void") == []
