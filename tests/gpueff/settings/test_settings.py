import pytest

from gpueff.settings.load import (
    PREFIX_MARKER,
    ConfigError,
    describe_unknown,
    load_settings,
    settings_from,
)


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "gpueff.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(str(path))

    return load


def test_an_empty_file_gives_the_defaults(load):
    settings = load("")
    assert settings == settings_from({})
    assert (settings.one_machine, settings.paths.database) == (True, "/var/lib/gpueff/gpueff.db")


def test_state_lies_in_a_prefix(load, tmp_path):
    (tmp_path / PREFIX_MARKER).touch()
    settings = load('[paths]\nshared_dir = "/mnt/gpueff"')
    assert (settings.one_machine, settings.paths.database) == (False, str(tmp_path / "gpueff.db"))


def test_a_file_as_people_save_and_type_it(load):
    clean = load('[comment]\nformat = "off"\n[mail]\nsmtp_host = "relay"\n')
    assert load('\ufeff\r\n[Comment]\r\nFORMAT = "Off"\r\n\r\n[MAIL]\r\nsmtp-host="relay"') == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[paths\n", "line 1"),
        ("[mail]\nsmtp_port = 'many'", "mail.smtp_port must be a whole number"),
        ("[advice]\nmin_elapsed_s = -1", "advice.min_elapsed_s must be between 0"),
        ("[advice]\nmin_elapsed_s = nan", "advice.min_elapsed_s must be between 0"),
        ("[comment]\nformat = 'json'", "one of text, js1, off"),
        ("[recorder]\npartitions = 'gpu'", "must be a list"),
        ("[recorder]\ninterval_s = 60", "between 0.1 and 10"),
        ("mail = 1", "mail must be a table"),
        ("[mail]\ndomain = 'a'\nDomain = 'b'", "mail.domain is set twice"),
        ("[mail]".encode("utf-16"), "not UTF-8"),
        ("a = " + "[" * 5000, "is broken"),
        ("#" * (2 << 20), "larger than 1 MiB"),
    ],
    ids=range(12),
)
def test_a_broken_file_gets_one_line_with_the_cause(load, content, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        load(content)
    assert "gpueff.toml" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_unknown_keys_come_with_the_nearest(load):
    settings = load("smtp_port = 1\n[mail]\nsmpt_host = 'a'\n[advise]\n")
    assert [describe_unknown(key).split("mean ")[1] for key in settings.unknown_keys] == [
        "mail.smtp_port?",
        "mail.smtp_host?",
        "advice?",
    ]


def test_a_key_that_is_like_none_gets_no_guess():
    assert describe_unknown("notify.typo") == "unknown setting notify.typo"


def test_the_file_is_found_by_flag_then_variable_then_beside_slurm_conf(tmp_path, monkeypatch):
    for name in ("flag", "variable", "gpueff.toml"):
        (tmp_path / name).write_text(f"[mail]\ndomain = '{name}'")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    monkeypatch.delenv("GPUEFF_CONFIG", raising=False)
    assert load_settings().mail.domain == "gpueff.toml"
    monkeypatch.setenv("GPUEFF_CONFIG", str(tmp_path / "variable"))
    assert load_settings().mail.domain == "variable"
    assert load_settings(str(tmp_path / "flag")).mail.domain == "flag"
    with pytest.raises(ConfigError, match="No such file"):
        load_settings(str(tmp_path / "missing"))
