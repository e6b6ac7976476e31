"""What keeps the recorder and the courier small. `make bench` has their sizes."""

import os
import re
import subprocess
import sys

import pytest

from gpueff.base.child import in_child
from gpueff.base.log import log, log_lightly
from gpueff.settings.load import ConfigError, load_settings

LIGHTLY = "import gpueff.slurm_hooks.recorder.process as recorder; recorder.load_bindings_lightly()"


def modules_loaded_by(code):
    script = f"import sys; before = set(sys.modules); {code}; print(*set(sys.modules) - before)"
    return set(subprocess.check_output([sys.executable, "-I", "-c", script], text=True).split())


def test_the_courier_loads_next_to_nothing():
    loaded = modules_loaded_by("import gpueff.slurm_hooks.shipper.courier")
    assert "gpueff.base.files" in loaded
    others = {name for name in loaded if not name.startswith("slurm_hooks")}
    assert others <= {"_struct", "fcntl", "pwd", "struct", "time"}


def test_the_recorder_loads_no_parser_and_none_of_the_bindings_unused_imports():
    loaded = modules_loaded_by(f"{LIGHTLY}; import gpueff.slurm_hooks.recorder.job_recorder")
    assert "pynvml" in loaded
    assert not loaded & {"ClusterShell", "ctypes.util", "structlog", "subprocess", "tomli"}


def test_the_recorder_logs_the_usual_line_without_structlog(capsys):
    for write in (log, log_lightly):
        write("warning", "it's odd", job=7, name="a\nb\x1b")
    usual, light = re.sub(r"\d\d", "00", capsys.readouterr().err).splitlines()
    assert usual == light
    assert "structlog" not in modules_loaded_by(f"{LIGHTLY}; recorder.log_lightly('error', 'x')")


def test_the_bindings_can_still_find_a_library():
    code = f"{LIGHTLY}; import pynvml; assert pynvml.find_library('c')"
    assert "ctypes.util" in modules_loaded_by(code)


def test_a_child_hands_back_a_result_larger_than_a_pipe():
    pid, text = in_child(lambda: (os.getpid(), "x" * 1_000_000))
    assert (len(text), os.path.exists(f"/proc/{pid}")) == (1_000_000, False)


def test_a_child_hands_back_its_error(tmp_path):
    with pytest.raises(ConfigError, match="cannot read the configuration"):
        in_child(lambda: load_settings(str(tmp_path / "absent.toml")))
    with pytest.raises(ChildProcessError):
        in_child(lambda: os._exit(1))


def test_a_child_does_not_hold_its_parents_lock(tmp_path):
    with open(tmp_path / "lock", "w") as lock:
        assert in_child(lambda: os.readlink(f"/proc/self/fd/{lock.fileno()}")) == os.devnull
