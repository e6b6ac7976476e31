"""Checks an installation, and changes nothing."""
