import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st

from gpueff.admin.setup.config_file import add_setting, with_setting
from gpueff.admin.setup.stubs import ETC
from gpueff.settings.load import load_settings

DEFAULT = (ETC / "gpueff.toml").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[advice]\nmin_elapsed_s = 1",
        '[hooks]\n#prolog = "/put/aside"\n[mail]\n',
        "\ufeff[ Hooks ] # ours\r\ndeadline_s = 3\r\n",
        "[hooks]",
        "hooks.deadline_s = 3 # ours\n[mail]\n",
        "# Old line ends.\r[advice]\r",
        '["hooks"]\n"deadline_s" = 3\n',
        '[mail]\nsender = """\n[hooks]\n#prolog = ""\n"""\n',
    ],
)
def test_a_key_is_added_and_every_line_is_kept(tmp_path, text):
    path = tmp_path / "gpueff.toml"
    path.write_bytes(text.encode())
    path.chmod(0o664)
    assert add_setting(str(path), "hooks", "prolog", "/site/p")
    assert load_settings(str(path)).hooks.prolog == "/site/p"
    assert set(text.splitlines()) <= set(path.read_text().splitlines())
    assert path.stat().st_mode & 0o777 == 0o664


@pytest.mark.parametrize("text", ['[hooks]\nTask-Epilog = ""', "Hooks = { task_epilog = '/a' }"])
def test_a_key_that_is_set_is_left(text):
    assert with_setting(text, "hooks", "task_epilog", "/site/t") is None


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"])))
def test_in_the_default_file_any_value_takes_the_place_of_its_comment(value):
    text = with_setting(DEFAULT, "comment", "format", value)
    assert tomli.loads(text)["comment"] == {"format": value}
    assert text.count("\n") == DEFAULT.count("\n")


def test_an_inline_table_takes_the_key_too():
    text = with_setting("hooks = { deadline_s = 3 } # ours", "hooks", "prolog", "/site/p")
    assert tomli.loads(text) == {"hooks": {"deadline_s": 3, "prolog": "/site/p"}}
    assert text.endswith(" # ours")


def test_a_file_from_windows_keeps_its_mark_and_line_ends():
    text = with_setting('\ufeff[hooks]\r\n# Why.\r\n#prolog = ""\r\n', "hooks", "prolog", "/p")
    assert text == '\ufeff[hooks]\r\n# Why.\r\nprolog = "/p"\r\n'
