"""`python -m payload ROOT PYTHON`: lays out all but the libraries, for that interpreter."""

import os
import shutil
import sys
from pathlib import Path

import shtab

from gpueff.admin.setup.ondemand import PACKAGED_APP, write_app
from gpueff.settings.load import SYSTEM_CONFIG
from payload.commands import whole_parser
from payload.manual import command_page, settings_page
from payload.places import CHECKOUT, HOME, SITE_PACKAGES, pip_install

# One copy of the libraries serves whichever of these the system has, now or after an upgrade.
_PYTHON_MINORS = range(10, 21)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def make_environment(root: Path, python: str) -> None:
    home = root / HOME
    # The system's libraries come last, for matplotlib and pyslurm, which cannot be bundled.
    lines = f"home = {os.path.dirname(python)}\ninclude-system-site-packages = true\n"
    write(home / "pyvenv.cfg", lines)
    shutil.copytree(CHECKOUT / "packaging/programs", home / "bin")
    (home / "bin/python").symlink_to(os.path.relpath(python, f"/{HOME}/bin"))
    pip_install(root / SITE_PACKAGES, "--no-index", "--no-build-isolation", str(CHECKOUT))
    for minor in _PYTHON_MINORS:
        (home / f"lib/python3.{minor}").symlink_to("python3")
    (root / "usr/bin").mkdir()
    (root / "usr/bin/gpueff").symlink_to("../lib/gpueff/bin/gpueff")


def add_help(share: Path) -> None:
    write(share / "man/man1/gpueff.1", command_page())
    write(share / "man/man5/gpueff.toml.5", settings_page())
    write(share / "bash-completion/completions/gpueff", shtab.complete(whole_parser(), "bash"))
    write(share / "zsh/site-functions/_gpueff", shtab.complete(whole_parser(), "zsh"))
    shutil.copytree(CHECKOUT / "docs", share / "doc/gpueff")


def main(root: Path, python: str) -> None:
    make_environment(root, python)
    add_help(root / "usr/share")
    write_app(f"{root}{PACKAGED_APP}", SYSTEM_CONFIG, f"/{HOME}/bin/python")
    shutil.copytree(CHECKOUT / "etc/systemd", root / "usr/lib/systemd/system")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
