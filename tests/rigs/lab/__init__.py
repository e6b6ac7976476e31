"""A real Slurm in private namespaces, with simulated GPUs. docs/testing.md describes it."""

from tests.rigs.lab.cluster import slurm_version
from tests.rigs.lab.lab import MAIL_SETTINGS, Lab
from tests.rigs.lab.sandbox import LabError, wait_for
from tests.rigs.lab.site import SLICE_TYPE, Node, Site, a100_node, mig_gres_line, mig_node

__all__ = [
    "MAIL_SETTINGS",
    "SLICE_TYPE",
    "Lab",
    "LabError",
    "Node",
    "Site",
    "a100_node",
    "mig_gres_line",
    "mig_node",
    "slurm_version",
    "wait_for",
]
