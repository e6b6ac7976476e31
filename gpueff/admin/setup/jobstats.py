"""Finds out whether Jobstats writes this site's comments."""

import time

from gpueff.model.js1 import written_by_gpueff
from gpueff.settings.recording import Slurm
from gpueff.slurm.accounting import rows_in_period
from gpueff.slurm.command import SlurmError
from gpueff.slurm.slurm_conf import SlurmConf, script_text

_SPANS_S = (3600, 86400, 7 * 86400)
_ENOUGH_JOBS = 20


def sign_in_hooks(slurm_conf: SlurmConf) -> str | None:
    named = [line["epilogslurmctld"] for line in slurm_conf.lines if line.get("epilogslurmctld")]
    for file in (file for program in named for file in slurm_conf.files(program)):
        if "jobstats" in file.lower() or "JS1:" in script_text(file):
            return f"Jobstats writes this site's comments, by {file}"
    return None


def sign_in_accounting(slurm: Slurm) -> str | None:
    """A sentence on a job with Jobstats' comment, if any. A quiet cluster is read further back."""
    now = time.time()
    for span_s in _SPANS_S:
        try:
            rows = rows_in_period(slurm, now - span_s, now, ended=True)
        except SlurmError:
            return None
        for row in rows:
            if row.comment.lower().startswith("js1:") and not written_by_gpueff(row.comment):
                return f"Jobstats writes this site's comments, as job {row.job.job_id} shows"
        if len(rows) >= _ENOUGH_JOBS:
            break
    return None
