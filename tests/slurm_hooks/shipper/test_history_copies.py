"""The shipper keeps a node's copies of histories up to date, and leaves none behind."""

import os
from dataclasses import replace

from gpueff.model.codec import read_record
from gpueff.model.history import History
from gpueff.model.workload import script_workload
from gpueff.settings.load import settings_from
from gpueff.slurm_hooks.lifecycle.histories import keep_copy
from gpueff.slurm_hooks.shipper.shipper import Shipper
from gpueff.spool.local import NodeDirectory
from gpueff.spool.names import ARCHIVE, INBOX
from gpueff.spool.workloads import write_history


def test_a_running_jobs_copy_is_renewed_and_an_ended_jobs_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr("signal.alarm", lambda seconds: 0)
    for folder in (ARCHIVE, INBOX):
        (tmp_path / "shared" / folder).mkdir(parents=True)
    settings = settings_from({"paths": {"shared_dir": f"{tmp_path}/shared"}}, "/nonexistent")
    node = NodeDirectory(f"{tmp_path}/local", "n1")
    node.create()
    os.mkdir(node.job(1))
    old = History("lab", 2001, None, script_workload("lab", 2001, "/train.sh"))
    for job in (1, 2):
        keep_copy(settings, node, job, old)
    write_history(settings, new := replace(old, user="alice"))
    Shipper(settings, node).run()
    assert read_record(History, node.history_path(1)) == new
    assert os.listdir(node.histories) == ["1.json"]
