"""What a log line says of a failure."""

from gpueff.base.errors import GpueffError
from gpueff.base.log import failure_facts, log_lightly


def test_a_bug_keeps_its_traceback_on_one_line(capsys):
    try:
        {}["gone"]
    except KeyError as error:
        log_lightly("error", "failed", **failure_facts(error))
    (line,) = capsys.readouterr().err.splitlines()
    assert "unexpected KeyError: 'gone'" in line
    assert "in test_a_bug_keeps_its_traceback_on_one_line" in line


def test_an_expected_failure_is_its_cause_alone():
    assert failure_facts(GpueffError("no driver")) == {"error": "no driver"}
    assert failure_facts(OSError(28, "No space", "/a")) == {"error": "/a: No space"}
