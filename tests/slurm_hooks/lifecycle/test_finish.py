import os
from pathlib import Path

from gpueff.slurm_hooks.lifecycle import finish
from gpueff.spool.local import CHECKPOINT, START, NodeDirectory


def test_of_two_that_finish_a_job_at_once_only_the_checkpoint_is_sent(tmp_path, monkeypatch):
    """The Prolog's bare facts have the same name in the inbox, and would replace the readings."""
    node = NodeDirectory(str(tmp_path), "n1")
    node.create()
    os.mkdir(node.job(7))
    Path(node.job(7), START).write_text("facts")
    Path(node.job(7), CHECKPOINT).write_text("readings")
    with monkeypatch.context() as overtaken:
        overtaken.setattr(finish, "discard", lambda *_: None)
        first = finish.finish(node, 7, wait_s=0)
    second = finish.finish(node, 7, wait_s=0)
    assert [Path(node.outbox, name).read_text() for name in node.waiting()] == ["readings"]
    assert (first, second, os.listdir(node.jobs)) == (True, False, [])
