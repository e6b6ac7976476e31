import sqlite3

import pytest

from gpueff.store.database import StoreError, open_database


def test_a_database_of_a_later_release_or_of_junk_is_left_alone(tmp_path):
    later, junk = tmp_path / "later.db", tmp_path / "junk.db"
    connection = sqlite3.connect(later)
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    junk.write_text("not a database, " * 100)
    for path, cause in ((later, "upgrade gpueff"), (junk, "not a database")):
        before = path.read_bytes()
        with pytest.raises(StoreError, match=cause), open_database(str(path), write=True):
            pass
        assert path.read_bytes() == before
