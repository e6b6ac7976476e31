"""Every command that is pointed at a configuration names a key that means nothing."""

import subprocess
import sys

import pytest

from gpueff.settings.load import PREFIX_MARKER
from tests.rigs.bench.many_runs import without_slurm

COMMANDS = ("41", "log none.csv", "run true", "watch 41", "gpus", "snooze", "void --list", "report")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_misspelt_key_is_named_once(command, tmp_path):
    (tmp_path / PREFIX_MARKER).touch()
    (tmp_path / "gpueff.toml").write_text(without_slurm(tmp_path) + "[advice]\nmin_elapsd_s = 1\n")
    words = [sys.executable, "-m", "gpueff", "--config=gpueff.toml", *command.split()]
    done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert done.stderr.count("advice.min_elapsd_s; did you mean advice.min_elapsed_s?") == 1
