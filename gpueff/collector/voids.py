"""Keeps the database's voids in step with the shared directory's."""

from dataclasses import replace

from gpueff.model.void import Void
from gpueff.spool.shared import SharedDirectory
from gpueff.store.database import Database, transaction
from gpueff.store.voids import add_void, load_voids, remove_void


def follow_voids(db: Database, shared: SharedDirectory) -> None:
    """Makes the database's voids those of the files. Only a file that is there takes one back."""
    uids = {None, *shared.uids_with_voids()}
    with transaction(db):  # `gpueff void` writes its file inside one, too.
        stored = load_voids(db)
        new = []
        for uid in uids | {void.uid for void in stored}:
            own = [void for void in stored if void.uid == uid]
            published = shared.voids(uid)
            if published is None:
                if own:
                    shared.publish_voids(own, uid)
                continue
            for void in _without(own, published):
                remove_void(db, void)
            new += _without(published, own)
        for void in sorted(new, key=lambda void: void.id or 0):
            add_void(db, void)


def _without(voids: list[Void], others: list[Void]) -> list[Void]:
    """The voids that `others` lacks. Ids do not count: a restored database may repeat one."""
    left = [replace(void, id=None) for void in others]
    missing = []
    for void in voids:
        if (bare := replace(void, id=None)) in left:
            left.remove(bare)
        else:
            missing.append(void)
    return missing
