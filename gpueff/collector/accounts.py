"""Keeps the tree of accounts, which reports need, up to date."""

import os

from gpueff.model.codec import read_record
from gpueff.model.scope import AccountTree
from gpueff.settings.load import Settings
from gpueff.slurm.account_tree import ask_account_tree
from gpueff.spool.mail import PrivateFolder
from gpueff.spool.names import ACCOUNT_TREE, PRIVATE
from gpueff.store.accounts import has_new_account, load_tree, save_tree
from gpueff.store.database import Database


def follow_accounts(settings: Settings, db: Database, is_survey_due: bool, new_runs: int) -> None:
    """Asks Slurm at each survey, and when one of the latest runs is of an unknown account."""
    if not (is_survey_due or has_new_account(db, new_runs)):
        return
    # Slurm forgets a deleted account, so its place must outlast a lost database too.
    folder = PrivateFolder(settings, PRIVATE)
    kept = read_record(AccountTree, os.path.join(folder.path, ACCOUNT_TREE)) or AccountTree()
    if kept != load_tree(db):
        save_tree(db, kept)
    save_tree(db, ask_account_tree(settings.slurm))
    if (tree := load_tree(db)) != kept:
        folder.write(ACCOUNT_TREE, tree)
