"""Asks slurmctld which GPUs a job holds on each node."""

import re

from gpueff.settings.recording import Slurm
from gpueff.slurm.command import SlurmError, impatient, run
from gpueff.slurm.gres_text import SHARES, Gres, entries_of
from gpueff.slurm.values import expand_hosts

_TIMEOUT_S = 5
_NODE_LINE = re.compile(r"^ +Nodes=(\S+) CPU_IDs=\S* Mem=\S* GRES=(.*)$", re.M)


Held = list[Gres]  # A job's GPUs or shares on one node.


def held_gres(slurm: Slurm, job_id_raw: int) -> dict[str, Held]:
    """The job's GPUs or shares on each node that has some."""
    return parse_held(run(slurm, "scontrol", "-d", "show", "job", str(job_id_raw)), job_id_raw)


def parse_held(listing: str, job_id_raw: int) -> dict[str, Held]:
    """`held_gres` from scontrol's listing, which has the job's siblings too."""
    own = re.search(rf"^JobId={job_id_raw} .*?(?=^JobId=|\Z)", listing, re.M | re.S)
    found: dict[str, Held] = {}
    for hosts, gres in _NODE_LINE.findall(own[0] if own else ""):
        if held := [entry for entry in entries_of(gres, "gpu", *SHARES) if entry.count]:
            found.update(dict.fromkeys(expand_hosts(hosts), held))
    return found


def allocated_positions(slurm: Slurm, job_id_raw: int, node: str) -> list[str]:
    """The positions of the job's GPUs on a node. Empty if slurmctld does not say."""
    try:
        return positions_in(held_gres(impatient(slurm, _TIMEOUT_S), job_id_raw).get(node, []))
    except SlurmError:
        return []


def positions_in(held: Held) -> list[str]:
    positions = {position for entry in held if entry.name == "gpu" for position in entry.positions}
    return list(map(str, sorted(positions)))
