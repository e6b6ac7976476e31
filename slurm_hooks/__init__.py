"""Writes records: hooks, recorder, shipper, collector and store. Internal."""

__version__ = "0.1.1"
