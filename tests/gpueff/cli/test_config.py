import subprocess
import sys

import pytest

from gpueff.cli.config import checked_settings
from gpueff.cli.main import main


@pytest.mark.parametrize("command", ["41", "doctor", "notify", "report", "setup"])
def test_a_note_for_no_finding_is_refused(tmp_path, capsys, command):
    config = tmp_path / "gpueff.toml"
    config.write_text("[advice.notes.too-big]")
    assert main([command, "--config", str(config)]) == 1
    assert "has a note for 'too-big'" in " ".join("".join(capsys.readouterr()).split())


def test_a_note_for_no_finding_does_not_keep_run_from_its_command(tmp_path):
    config = tmp_path / "gpueff.toml"
    config.write_text("[advice.notes.too-big]")
    command = [sys.executable, "-m", "gpueff", "run", "--config", config, "sh", "-c", "exit 7"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 7
    assert "has a note for 'too-big'" in " ".join(done.stderr.split())


def test_a_note_for_a_finding_is_taken(tmp_path):
    config = tmp_path / "gpueff.toml"
    config.write_text("[advice.notes.too-large]")
    assert list(checked_settings(str(config)).advice.notes) == ["too-large"]
