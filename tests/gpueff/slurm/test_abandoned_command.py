"""A command whose answer is not needed after all leaves nothing behind."""

import os

from gpueff.settings.recording import Slurm
from gpueff.slurm.command import Command
from tests.rigs.lab.install import write_program


def test_it_ends_and_its_pipes_are_closed(tmp_path):
    write_program(tmp_path / "sacct", "#!/bin/sh\nexec yes\n")
    before = set(os.listdir("/proc/self/fd"))
    command = Command(Slurm(bin_dir=str(tmp_path)), "sacct")
    pid = command._process.pid
    del command
    assert not os.path.exists(f"/proc/{pid}")
    assert set(os.listdir("/proc/self/fd")) <= before
