"""An import that is copied may be damaged, or any user's work."""

import pytest

from gpueff.model.hours import GpuHours
from gpueff.store import imported
from gpueff.store.database import StoreError, open_database, transaction
from tests.rigs.builders import make_run


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "source.db"
    with open_database(str(path), write=True) as db, transaction(db):
        imported.save_imported(db, [imported.imported_row(make_run(), GpuHours(None, 1), None)])
    return path


def copy(source):
    target = str(source.with_name("site.db"))
    with open_database(str(source)) as old, open_database(target, write=True) as db:
        return imported.copy_imported(db, old)


def test_the_sources_column_names_are_never_run(source):
    with open_database(str(source), write=True) as db:
        db.execute("""ALTER TABLE imported_run ADD COLUMN 'x") SELECT --'""")
    assert copy(source) == 1


def test_a_damaged_source_leaves_the_target_sound(source):
    with open_database(str(source)) as db:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'imported_run'"
        (page,), (size,) = db.execute(query).fetchone(), db.execute("PRAGMA page_size").fetchone()
    with source.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    with pytest.raises(StoreError, match="the import to copy cannot be read"):
        copy(source)
    with open_database(str(source.with_name("site.db")), write=True) as db:
        assert imported.clusters(db) == []
