"""The packages' parts, as far as they can be checked quickly and without a network."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpueff.cli.main import COMMANDS, parser_for
from tests.rigs.lab.install import CHECKOUT, LIBRARIES

HOME = "usr/lib/gpueff"


def run(*command, **env):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env, cwd="/")
    assert done.returncode == 0, done.stderr
    return done


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """With this environment's libraries in place of the bundled ones."""
    root, python = tmp_path_factory.mktemp("root"), os.path.realpath(sys.executable)
    run(sys.executable, "-m", "payload", root, python, PYTHONPATH=CHECKOUT / "packaging")
    (root / HOME / "lib/python3/site-packages/libraries.pth").write_text(f"{LIBRARIES}\n")
    (root / HOME / "bin/python").unlink()
    (root / HOME / "bin/python").symlink_to(python)
    return root


def program(root, name, *words, **env):
    return run(root / HOME / "bin/python", "-I", root / HOME / "bin" / name, *words, **env)


def rendered(page):
    done = run("man", "--warnings", "--local-file", page, MANWIDTH="80", LC_ALL="C.UTF-8")
    assert done.stderr == ""
    return " ".join(done.stdout.split())


def test_an_isolated_python_finds_gpueff(root):
    source = "import gpueff; print(gpueff.__file__)"
    found = Path(run(root / HOME / "bin/python", "-I", "-c", source).stdout.strip())
    assert found.is_relative_to(root / HOME)
    assert "#SBATCH" in program(root, "gpueff", "demo").stdout
    assert (root / "usr/bin/gpueff").resolve() == root / HOME / "bin/gpueff"


def test_the_ondemand_app_is_ready_and_not_switched_on(root):
    app = root / "usr/share/gpueff/ondemand"
    assert f"exec /{HOME}/bin/python -I" in (app / "bin/python").read_text()
    assert [path.name for path in root.iterdir()] == ["usr"]
    source = f"import runpy; runpy.run_path('{app}/passenger_wsgi.py')['application']"
    run(root / HOME / "bin/python", "-I", "-c", source)


@needs("man")
def test_the_command_page_has_every_command_and_flag(root):
    text = rendered(root / "usr/share/man/man1/gpueff.1")
    for command in (None, *COMMANDS):
        part = text.partition(f"gpueff {command} {COMMANDS[command]}")[2] if command else text
        for action in parser_for(command)._actions[1:]:
            assert all(flag in part for flag in action.option_strings), (command, action.dest)


@needs("man")
def test_the_settings_page_has_every_line_of_the_default_file(root):
    text = rendered(root / "usr/share/man/man5/gpueff.toml.5")
    for line in (CHECKOUT / "etc/gpueff.toml").read_text().splitlines():
        assert " ".join(line.lstrip("#").replace("`", "").split()) in text
    assert "[recorder] interval_s = 5.0 How often" in text


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("gpueff do", "doctor"),
        ("gpueff --js", "--json"),
        ("gpueff 123 --expl", "--explain"),
        ("gpueff notify --se", "--send"),
        ("gpueff report --by pa", "partition"),
        ("gpueff setup --prefix /et", "/etc"),
    ],
)
def test_bash_completes(root, typed, offered):
    script = f"""
        source {root}/usr/share/bash-completion/completions/gpueff
        COMP_WORDS=({typed}) COMP_CWORD={typed.count(" ")}
        _shtab_gpueff 2> /dev/null; echo "${{COMPREPLY[@]}}"
    """
    assert run("bash", "-c", script).stdout.split() == [offered]


@needs("zsh")
def test_zsh_reads_its_completions(root):
    path = root / "usr/share/zsh/site-functions/_gpueff"
    run("zsh", "-n", path)
    assert all(f" {command}:" in path.read_text() for command in COMMANDS)


@needs("systemd-analyze")
def test_systemd_accepts_the_units(root, tmp_path):
    for unit in (root / "usr/lib/systemd/system").iterdir():
        text = unit.read_text()
        assert "ConditionPathExists=/var/lib/gpueff/gpueff.db" in text.replace("=|", "=")
        for command in re.findall("ExecStart=/usr/bin/gpueff (.*)", text):
            name, *words = command.split()
            parser_for(name).parse_args(words)
        (tmp_path / unit.name).write_text(text.replace("=/usr/bin/", f"={root}/usr/bin/"))
    said = run("systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()).stderr
    assert "gpueff" not in said


class TestRefreshingStubs:
    @pytest.fixture
    def prefix(self, root, tmp_path):
        """As an older release left it."""
        (tmp_path / "gpueff.toml").write_text('[hooks]\nprolog = "/site/prolog"\n')
        program(root, "gpueff", "setup", "--prefix", tmp_path, "--no-database")
        with (tmp_path / "hooks/prolog").open("a") as stub:
            stub.write("# older\n")
        return tmp_path

    def refresh(self, root, prefix):
        done = program(root, "refresh-stubs", GPUEFF_CONFIG=prefix / "gpueff.toml")
        return (prefix / "hooks/prolog").read_text(), done.stderr

    def test_the_filter_gets_the_new_text_and_keeps_its_cluster(self, root, prefix):
        path = prefix / "hooks/cli_filter.lua"
        current = re.sub('local cluster = ".*"', 'local cluster = "alex"', path.read_text())
        path.write_text(f"{current}-- older\n")
        self.refresh(root, prefix)
        assert path.read_text() == current

    def test_they_get_the_new_text(self, root, prefix):
        stub, said = self.refresh(root, prefix)
        assert ("# older" in stub, "=/site/prolog" in stub, said) == (False, True, "")

    @pytest.mark.parametrize("settings", ["", "[broken"])
    def test_the_sites_program_is_never_dropped(self, root, prefix, settings):
        (prefix / "gpueff.toml").write_text(settings)
        stub, said = self.refresh(root, prefix)
        assert "=/site/prolog" in stub
        assert said.count("\n") == said.count("run `gpueff setup` again") == 1

    def test_those_of_another_installation_stay(self, root, prefix):
        path = prefix / "hooks/prolog"
        other = path.read_text().replace(str(root), "/apps")
        path.write_text(other)
        assert self.refresh(root, prefix) == (other, "")
