"""What a first slip at the command line is answered with."""

import pytest

from gpueff.cli.main import main


@pytest.mark.parametrize(("typed", "meant"), [("wbe", "web"), ("Workload", "workloads")])
def test_a_mistyped_command_names_the_right_one(capsys, typed, meant):
    assert main([typed]) == 2
    assert f"Try `gpueff {meant}`" in capsys.readouterr().err


def test_fix_in_another_folder_says_where_to_run_it(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["fix", "train.sh"]) == 1
    assert "no file train.sh. Run this in the script's folder" in capsys.readouterr().err
