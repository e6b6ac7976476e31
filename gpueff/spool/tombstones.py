"""The tombstones of forgotten people: a private file for each, so that restoring loses none."""

from collections.abc import Iterable

from gpueff.model.tombstone import Tombstone
from gpueff.settings.load import Settings
from gpueff.spool.mail import PrivateFolder
from gpueff.spool.names import TOMBSTONES


def read_tombstones(settings: Settings) -> list[Tombstone]:
    folder = PrivateFolder(settings, TOMBSTONES)
    return [folder.read(Tombstone, name) for name in folder.names()]


def write_tombstones(settings: Settings, tombstones: Iterable[Tombstone]) -> None:
    folder = PrivateFolder(settings, TOMBSTONES)
    for each in tombstones:
        folder.write(f"{each.time:.0f}+{each.salt}.json", each)
