"""A job that hangs on a real Slurm is warned once, and runs on."""

import re

from tests.reports.notify.relay import words_of
from tests.rigs.lab import MAIL_SETTINGS, Site

SETTINGS = {
    "mail": MAIL_SETTINGS,
    "recorder": {"interval_s": 1, "live_interval_s": 2},
    "advice": {"min_elapsed_s": 5, "min_idle_s": 5},
    "idle": {"warn_after_s": 6, "cancel": "on", "cancel_after_s": 0},
}
SPIN = "gpu-load --gpu 0 --util 100 --power-w 80 --mem-mib 9000 --seconds 900"
STUCK = "gpu-load --gpu 1 --util 0 --mem-mib 9000 --seconds 900"


def test_a_hang_gets_one_warning_and_no_cancellation(make_lab):
    lab = make_lab(Site(settings=SETTINGS))
    job = lab.sbatch(f"{SPIN} & {STUCK}", "--gres=gpu:2")
    lab.wait_running(job)
    lab.wait_for(lambda: "may be stuck" in lab.gpueff("notify", user="root").stdout)
    for _ in range(2):
        lab.gpueff("notify", "--send", user="root")
    (mail,) = lab.mails()
    (odd,) = re.findall(r"Look first at (GPU \d on n\d), which did nothing", words_of(mail))
    assert odd in " ".join(lab.gpueff(job).stdout.split())
    assert lab.states(job) == ["RUNNING"]
