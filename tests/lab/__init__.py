"""A real Slurm in private namespaces, with simulated GPUs. docs/testing.md describes it."""

from tests.lab.cluster import slurm_version
from tests.lab.lab import MAIL_SETTINGS, Lab
from tests.lab.sandbox import LabError, wait_for
from tests.lab.site import SLICE_TYPE, Node, Site, a100_node, mig_gres_line, mig_node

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
