"""A command, flag or setting that the docs leave out fails here."""

import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomli

from gpueff.cli.main import COMMANDS, parser_for
from gpueff.settings.load import Sections, settings_from

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]
DOCS = "\n".join(page.read_text() for page in PAGES)
DEFAULT_FILE = (CHECKOUT / "etc/gpueff.toml").read_text()


@pytest.mark.parametrize("command", [None, *COMMANDS])
def test_every_command_and_flag_is_documented(command):
    assert f"gpueff {command or 'JOBID'}" in DOCS
    for action in parser_for(command)._actions:
        spellings = set(action.option_strings) - {"-h", "--help"}
        if spellings and action.help != "==SUPPRESS==":
            assert any(re.search(rf"[`\s\[]{flag}\b", DOCS) for flag in spellings), spellings


def test_the_default_file_shows_every_setting_with_its_default():
    assert settings_from(tomli.loads(DEFAULT_FILE)) == settings_from({})
    shown = tomli.loads(re.sub(r"^#(?=\w+ = )", "", DEFAULT_FILE, flags=re.M))
    given, defaults = settings_from(shown), settings_from({})
    assert given.unknown_keys == ()
    for section in dataclasses.fields(Sections):
        examples = re.findall(rf"^#* *\[{section.name}\.(\w+)", DEFAULT_FILE, re.M)
        for key, default in vars(getattr(defaults, section.name)).items():
            assert key in (*shown[section.name], *examples)
            if default is not None:  # Else the file shows an example.
                assert getattr(getattr(given, section.name), key) == default


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_links_to_every_page():
    readme = (CHECKOUT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in readme] == []


def test_the_sample_report_is_what_the_demo_prints():
    command = [sys.executable, "-X", "utf8", "-m", "gpueff", "demo", "48213"]
    printed = subprocess.check_output(command, env={"LANG": "C.UTF-8"}, cwd=CHECKOUT, text=True)
    report = printed[printed.index("Job ID") :]
    for page in ("README.md", "docs/users.md"):
        assert f"{report}```" in (CHECKOUT / page).read_text()
