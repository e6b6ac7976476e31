"""Slurm's peaks are no grounds for mail or cancellation, however idle they look."""

from gpueff.model.peaks import Peaks
from gpueff.model.run import Run
from tests.reports.notify.idle.fake_queue import Queue

IDLE = Peaks(0, 500, 500, polls=12000)


def test_a_finished_job_with_only_peaks_gets_no_digest(site):
    site.store(Run(site.run(hours=100, peaks=IDLE).job))
    site.add(user="bob")
    assert site.send_to() == ["bob@example.org"]


def test_a_running_job_without_records_is_neither_warned_nor_cancelled(site):
    queue = Queue(site)
    queue.silent_nodes.add("n1")
    job = queue.start(peaks=IDLE).job
    usage = "gres/gpumem=524288000,gres/gpuutil=0"
    for name in ("sacct", "sstat"):
        site.program(name, f"echo {job.job_id} {usage}; touch asked")
    site.configure(idle={"cancel": "on"})
    assert site.send() == []
    queue.let_warning_expire()
    assert site.send() == queue.cancelled == []
    assert not (site.root / "asked").exists()
