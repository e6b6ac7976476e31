"""What keeps the hooks, the recorder and the shipper small. `make bench` has their sizes."""

import re
import subprocess
import sys

import pytest

from gpueff.base.log import log, log_lightly

RECORDER = "import gpueff.slurm_hooks.recorder.process as recorder"


def modules_loaded_by(code):
    script = f"import sys; before = set(sys.modules); {code}; print(*set(sys.modules) - before)"
    return set(subprocess.check_output([sys.executable, "-I", "-c", script], text=True).split())


@pytest.mark.parametrize("module", ["lifecycle.prolog_epilog", "shipper.shipper"])
def test_the_hooks_and_the_shipper_load_nothing_of_slurm_or_the_collector(module):
    loaded = modules_loaded_by(f"import gpueff.slurm_hooks.{module}")
    assert "gpueff.base.files" in loaded
    assert not loaded & {"gpueff.slurm", "gpueff.collector", "pynvml", "sqlite3", "structlog"}


def test_the_recorder_loads_no_parser_and_no_logging_library():
    loaded = modules_loaded_by(f"{RECORDER}; import gpueff.slurm_hooks.recorder.job_recorder")
    assert "pynvml" in loaded
    assert not loaded & {"structlog", "tomli"}


def test_the_recorder_logs_the_usual_line_without_structlog(capsys):
    for write in (log, log_lightly):
        write("warning", "it's odd", job=7, name="a\nb\x1b")
    usual, light = re.sub(r"\d\d", "00", capsys.readouterr().err).splitlines()
    assert usual == light
    assert "structlog" not in modules_loaded_by(f"{RECORDER}; recorder.log_lightly('error', 'x')")
