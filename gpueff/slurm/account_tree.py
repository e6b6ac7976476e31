"""Asks slurmdbd for the tree of accounts."""

from gpueff.model.scope import AccountTree
from gpueff.settings.recording import Slurm
from gpueff.slurm.associations import rows
from gpueff.slurm.command import SlurmError, impatient, run


def ask_account_tree(slurm: Slurm) -> AccountTree:
    """Every cluster's accounts that the caller may see; none if slurmdbd does not answer."""
    tree, fields = AccountTree(), "format=Cluster,Account,User,ParentName"
    try:
        text = run(impatient(slurm), "sacctmgr", "-nP", "show", "associations", fields)
    except SlurmError:
        return tree
    for cluster, account, user, parent in rows(text, 4):
        if parent and not user:
            tree.parents.setdefault(cluster, {})[account] = parent
    return tree
