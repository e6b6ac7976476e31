"""Notes for the time of submission, made from constructed runs by the real rules."""

import re
import time

from gpueff.advice.history import history_from
from gpueff.advice.workload import judge_workload
from gpueff.model.workload import script_workload
from gpueff.reports.job.submission_note import submission_note
from gpueff.settings.load import load_settings
from gpueff.spool.workloads import write_history, write_note
from tests.gpueff.advice.sites import SLICES, site
from tests.rigs.builders import make_run
from tests.rigs.lab.sandbox import USERS

HOUR = 3600
SCRIPT = "#!/bin/sh\n#SBATCH -p gpu --gres=gpu:a100:1\ntrue\n"


def runs_of(script, uid, *gpus, count=3, first=0, **job):
    """Runs of the last few days, one after another; by default light ones on a whole A100."""
    workload, since = script_workload("lab", uid, str(script)), round(time.time()) - 200 * HOUR
    return [
        make_run(
            *gpus, uid=uid, workload=workload, job_id_raw=n + 1, start=since + 20 * HOUR * n, **job
        )
        for n in range(first, first + count)
    ]


def publish_note(settings, runs, conf=SLICES):
    """Writes the runs' history and note as the collector does, and gives the note."""
    history = history_from(runs, site(conf), settings)
    same = [run for run in runs if run.job.gpu_types == runs[-1].job.gpu_types]
    note = submission_note(history, judge_workload(history, same, site(conf), settings), settings)
    write_history(settings, history)
    write_note(settings, history, note)
    return note


def wasteful_script(lab, name, **job):
    """The path of a new script of alice's, which has a note."""
    path = lab.home("alice") / name
    path.write_text(SCRIPT)
    path.chmod(0o644)
    publish_note(load_settings(str(lab.config)), runs_of(path, USERS["alice"], **job))
    return path


def patient(filter_text):
    """The filter with a deadline that a loaded machine does not reach."""
    text, count = re.subn(r'DEADLINE_S = "[\d.]+"', 'DEADLINE_S = "30"', filter_text)
    assert count == 1
    return text
