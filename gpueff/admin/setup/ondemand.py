"""The Open OnDemand app: three files that lead Passenger to this installation."""

import os
import shlex
import sys

from gpueff.admin.setup.layout import is_stale
from gpueff.admin.setup.stubs import ETC, filled_in
from gpueff.base.files import write_atomically

PACKAGED_APP = "/usr/share/gpueff/ondemand"
_SYSTEM_APP = "/var/www/ood/apps/sys/gpueff"
_MODES = {"bin/python": 0o755, "manifest.yml": 0o644, "passenger_wsgi.py": 0o644}


def app_dir(config: str) -> str:
    """The package's app if it suits this installation, else the one that setup writes."""
    if not stale_files(PACKAGED_APP, config):
        return PACKAGED_APP
    return os.path.join(os.path.dirname(config), "ondemand-app")


def stale_files(app: str, config: str, python: str = sys.executable) -> dict[str, str]:
    """The name and the right text of each file that is missing or differs."""
    values = {"CONFIG": config, "PYTHON": python}
    texts = {
        name: filled_in((ETC / "ondemand" / name).read_text("utf-8"), values) for name in _MODES
    }
    return {
        name: text
        for name, text in texts.items()
        if is_stale(os.path.join(app, name), text, _MODES[name])
    }


def write_app(app: str, config: str, python: str = sys.executable) -> None:
    os.makedirs(os.path.join(app, "bin"), exist_ok=True)
    for name, text in stale_files(app, config, python).items():
        write_atomically(os.path.join(app, name), text.encode(), _MODES[name])


def is_installed() -> bool:
    return os.path.isdir(_SYSTEM_APP)


def link_command(config: str) -> str:
    return shlex.join(["ln", "-sfn", app_dir(config), _SYSTEM_APP])
