"""The `standin` fixture."""

import ctypes
import itertools
import os
from typing import NamedTuple

import pytest

from .library import LIBRARY, build
from .machine import Machine


class Standin(NamedTuple):
    machine: Machine
    env: dict


@pytest.fixture(scope="session")
def standin_builds(tmp_path_factory):
    return tmp_path_factory.mktemp("nvml")


@pytest.fixture
def standin(standin_builds, tmp_path, monkeypatch):
    """`machine, env = standin(gpus)`; `env` is a whole environment for subprocesses.

    With `in_process`, the next nvmlInit of the test's own process meets this machine too. A
    process loads one library only, so `without` needs a subprocess.
    """
    numbers = itertools.count()

    def make(gpus=None, *, without=(), in_process=False, **options):
        if in_process and without:
            raise ValueError("`without` needs a subprocess")
        library = build(standin_builds, without)
        machine = Machine(tmp_path / f"standin-{next(numbers)}", gpus, **options)
        variables = {"LD_LIBRARY_PATH": str(library), "NVML_STANDIN_DIR": str(machine.directory)}
        if in_process:
            ctypes.CDLL(str(library / LIBRARY))  # pynvml then finds it by its soname.
            monkeypatch.setenv("NVML_STANDIN_DIR", str(machine.directory))
        return Standin(machine, os.environ | variables)

    return make
