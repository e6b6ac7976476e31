import os
import subprocess
import sys

import pytest

from tests.rigs.lab.lab import HOOK_LINE

ONE_MACHINE = "ClusterName=test\nSlurmctldHost=localhost\nNodeName=n1 NodeHostname=localhost\n"


class Machine:
    """A host whose Slurm tells its release and is otherwise down, so no socket is opened."""

    def __init__(self, root):
        self.root = root
        self.prefix = root / "gpueff"
        self.config = self.prefix / "gpueff.toml"
        self.slurm_conf = root / "slurm" / "slurm.conf"
        self.slurm_conf.parent.mkdir()
        self.env = {"PATH": f"{root}/bin", "SLURM_CONF": str(self.slurm_conf)}
        self.has_slurm(None)

    def program(self, name, body):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def has_slurm(self, release, *lines):
        answer = f'[ "$1" = --version ] && echo slurm-wlm {release}.1' if release else "exit 1"
        for name in ("sacct", "sacctmgr", "scontrol"):
            self.program(f"bin/{name}", answer)
        if release:
            self.slurm_conf.write_text(ONE_MACHINE + "".join(f"{line}\n" for line in lines))

    def configure(self, text):
        self.prefix.mkdir(exist_ok=True)
        self.config.write_text(text)

    def gpueff(self, *args):
        command = [sys.executable, "-m", "gpueff", *map(str, args)]
        env = {**self.env, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.run(command, env=env, cwd=self.root, capture_output=True, text=True)

    def setup(self, *args):
        """Gives the lines to paste, with H for the hooks' directory."""
        done = self.gpueff("setup", "--prefix", self.prefix, *args)
        assert (done.returncode, done.stderr) == (0, "")
        self.output, self.words = done.stdout, " ".join(done.stdout.split())
        return [
            line.replace(f"{self.prefix}/hooks", "H") for line in HOOK_LINE.findall(done.stdout)
        ]

    def hook(self, name, *args, input="", **env):
        """As slurmd runs it: without a PATH."""
        command = [self.prefix / "hooks" / name, *args]
        return subprocess.run(command, env=env, input=input, capture_output=True, text=True)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)
