"""The Open OnDemand app that setup writes, and what it says of it."""

import subprocess
import sys

from gpueff.admin.setup import ondemand


def test_the_apps_python_is_this_installations_wherever_that_lies(machine):
    machine.prefix = machine.root / "it's $HOME"
    machine.setup("--no-database")
    app = machine.prefix / "ondemand-app"
    source = "import os, sys; print(sys.executable, os.environ['GPUEFF_CONFIG'], 'ö')"
    env = {"PYTHONHOME": "/nowhere", "LC_ALL": "C"}
    said = subprocess.check_output([app / "bin/python", "-c", source], env=env, encoding="utf-8")
    assert said == f"{sys.executable} {machine.prefix}/gpueff.toml ö\n"


def test_setup_tells_of_the_link_and_of_the_address_until_that_is_set(machine):
    machine.setup()
    assert f"ln -sfn {machine.prefix}/ondemand-app /var/www/ood/apps/sys/gpueff\n" in machine.output
    assert "[web] url" in machine.words
    machine.configure('[web]\nurl = "https://ood.example.org/pun/sys/gpueff"\n')
    machine.setup()
    assert "[web] url" not in machine.words


def test_the_packages_app_serves_only_the_installation_that_it_names(tmp_path, monkeypatch):
    packaged = str(tmp_path / "packaged")
    monkeypatch.setattr(ondemand, "PACKAGED_APP", packaged)
    ondemand.write_app(packaged, "/site/gpueff.toml")
    assert ondemand.app_dir("/site/gpueff.toml") == packaged
    assert ondemand.app_dir("/pilot/gpueff.toml") == "/pilot/ondemand-app"
