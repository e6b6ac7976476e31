import os
import tempfile
from pathlib import Path

import pytest

from tests.gpueff.admin.setup.conftest import Machine

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root hands files to an account")


@pytest.fixture
def machine():
    """In a folder that another account can enter."""
    with tempfile.TemporaryDirectory() as root:
        os.chmod(root, 0o755)
        yield Machine(Path(root))


def test_no_operator_is_asked_for_while_accounting_is_down(machine):
    machine.has_slurm("24.05")
    machine.configure('[service]\naccount = "nobody"')
    machine.setup()
    assert "cannot tell whether nobody is an Operator" in machine.words
    assert "adminlevel" not in machine.words
