"""Reads the copy of a running job's script that slurmd keeps on the node."""

import os

from gpueff.base.files import UnsafeFileError, read_regular

_BATCH_STEP = 0xFFFFFFFB
_WRAP_HEADER = b"#!/bin/sh\n# This script was created by sbatch --wrap.\n"


def is_wrapped(node: str, job_id_raw: int) -> bool:
    """Whether sbatch made the script from `--wrap`, which no variable tells. False if unknown.

    The batch step's socket shows where slurmd's spool is. slurm.conf may be on a hanging mount.
    """
    ending = f"/{node}_{job_id_raw}.{_BATCH_STEP}\n"
    try:
        with open("/proc/net/unix", encoding="utf-8", errors="surrogateescape") as lines:
            line = next((line for line in lines if line.endswith(ending)), None)
        if line is None:
            return False
        spool = line.split(maxsplit=7)[-1].removesuffix(ending)
        script = read_regular(os.path.join(spool, f"job{job_id_raw:05}", "slurm_script"))
        return script.startswith(_WRAP_HEADER)
    except (OSError, UnsafeFileError):
        return False
