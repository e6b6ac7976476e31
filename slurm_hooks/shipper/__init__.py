"""Moves records from a node's outbox to the shared directory."""
