"""Line ends that sbatch accepts, but does not take for line ends."""

import pytest

from gpueff.base.errors import GpueffError
from gpueff.standalone.fix.files import read_script


def test_a_script_with_only_carriage_returns_is_refused_with_the_cause(tmp_path):
    (tmp_path / "s").write_bytes(b"#!/bin/sh\r#SBATCH -G1\rtrue\r")
    with pytest.raises(GpueffError, match="Mac line breaks"):
        read_script(str(tmp_path / "s"))
