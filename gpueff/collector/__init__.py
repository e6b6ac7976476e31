"""The collector: from node records to SQLite, the archive and sacct's comment."""
