-- Copies of the shared directory's tombstones. A database that lacks one may still name its person.
CREATE TABLE tombstone (
    salt TEXT PRIMARY KEY,
    body BLOB NOT NULL,
    is_done INTEGER NOT NULL DEFAULT 0 -- The person is gone from all files.
) WITHOUT ROWID;
