"""A node tells a job of `sbatch --wrap` by its script."""

import socket

import pytest

from gpueff.slurm.batch_script import is_wrapped

WRAPPED = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\npython train.py\n"


@pytest.mark.parametrize(
    ("script", "expected"),
    [(WRAPPED, True), ("#!/bin/sh\npython train.py\n", False), (None, False)],
)
def test_the_script_is_found_by_its_steps_socket(tmp_path_factory, script, expected):
    spool = tmp_path_factory.mktemp("s") / "a b"
    (spool / "job00041").mkdir(parents=True)
    if script:
        (spool / "job00041/slurm_script").write_text(script)
    with socket.socket(socket.AF_UNIX) as step:
        step.bind(f"{spool}/here_41.4294967291")
        assert is_wrapped("here", 41) is expected
        assert not is_wrapped("here", 4)
