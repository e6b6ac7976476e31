"""What a writer leaves when it is killed."""

import os

from gpueff.base.files import remove_drafts, write_atomically


def test_only_the_unfinished_file_is_removed(tmp_path, monkeypatch):
    write_atomically(str(tmp_path / "whole.tmp"), b"")
    monkeypatch.setattr(os, "replace", lambda *_: None)
    write_atomically(str(tmp_path / "unfinished"), b"")
    assert len(os.listdir(tmp_path)) == 2
    remove_drafts(str(tmp_path))
    assert os.listdir(tmp_path) == ["whole.tmp"]
