"""Turns readings into a record, in constant memory."""
