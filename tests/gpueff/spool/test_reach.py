"""A shared directory that hangs. The matrix's guest shows the same on real NFS."""

import os
import threading

import pytest

from gpueff.cli.main import main
from gpueff.settings.load import load_settings
from gpueff.spool import reach


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "gpueff.toml"
    paths = {"shared_dir": "nfs", "local_dir": "local", "database": "gpueff.db"}
    lines = [f'{key} = "{tmp_path / name}"' for key, name in paths.items()]
    path.write_text("\n".join(["[paths]", *lines, "[slurm]", f'bin_dir = "{tmp_path}"']))
    return str(path)


@pytest.mark.parametrize("command", ["41", "workloads", "report", "collect", "notify", "backup x"])
def test_a_command_gives_up_in_one_line(config, tmp_path, monkeypatch, capsys, command):
    shared, is_back, real_open = str(tmp_path / "nfs"), threading.Event(), os.open

    def hanging_open(path, *args, **options):
        if path == shared:
            is_back.wait()
        return real_open(path, *args, **options)

    monkeypatch.setattr(os, "open", hanging_open)
    monkeypatch.setattr(reach, "PATIENCE_S", 0.01)
    status = main([*command.split(), "--config", config])
    is_back.set()
    assert status == 1
    assert capsys.readouterr().err.splitlines() == [
        f"gpueff: the shared directory {shared} does not answer; try again later"
    ]


def test_a_missing_directory_is_left_for_the_command_to_explain(config):
    assert reach.require_answer(load_settings(config)) is None
