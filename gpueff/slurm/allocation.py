"""Asks slurmctld which of a node's GPUs a job holds."""

import re
from dataclasses import replace

from gpueff.settings.recording import Slurm
from gpueff.slurm.command import SlurmError, run
from gpueff.slurm.gres_text import entries_of
from gpueff.slurm.values import lists_host

_TIMEOUT_S = 5
_NODE_LINE = re.compile(r"^ +Nodes=(\S+) CPU_IDs=\S* Mem=\S* GRES=(.*)$", re.M)


def show_job(slurm: Slurm, job_id_raw: int) -> str:
    return run(slurm, "scontrol", "-d", "show", "job", str(job_id_raw))


def gres_lines(listing: str, job_id_raw: int) -> list[tuple[str, str]]:
    """Each host list of the job with its GRES. The listing has the job's siblings too."""
    own = re.search(rf"^JobId={job_id_raw} .*?(?=^JobId=|\Z)", listing, re.M | re.S)
    return _NODE_LINE.findall(own[0] if own else "")


def allocated_positions(slurm: Slurm, job_id_raw: int, node: str) -> list[str]:
    """The positions of the job's GPUs on a node. Empty if slurmctld does not say."""
    try:
        listing = show_job(replace(slurm, timeout_s=_TIMEOUT_S), job_id_raw)
    except SlurmError:
        return []
    return positions_in(listing, job_id_raw, node)


def positions_in(listing: str, job_id_raw: int, node: str) -> list[str]:
    lines = gres_lines(listing, job_id_raw)
    gres = next((gres for hosts, gres in lines if lists_host(hosts, node)), "")
    positions = {position for entry in entries_of(gres, "gpu") for position in entry.positions}
    return [str(position) for position in sorted(positions)]
