import pytest

from gpueff.cli.main import main


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "gpueff setup"), ("[mail", "is broken"), ('[comment]\nformat = "js2"', "must be one")],
)
def test_a_missing_or_broken_configuration_is_a_fault(tmp_path, capsys, text, cause):
    config = tmp_path / "gpueff.toml"
    if text:
        config.write_text(text)
    assert main(["doctor", "--config", str(config)]) == 1
    words = " ".join(capsys.readouterr().out.split())
    assert words.startswith("FAULT")
    assert cause in words
    assert words.endswith("1 fault.")


@pytest.mark.parametrize(
    "args", [["123"], ["--", "-p", "gpu"], ["--submit", "job.sh"], ["--timeout", "nan"]]
)
def test_wrong_usage_gets_one_line(capsys, args):
    assert main(["doctor", *args]) == 2
    assert capsys.readouterr().err.count("\n") == 1
