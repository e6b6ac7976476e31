"""The gateway to SQLite."""
