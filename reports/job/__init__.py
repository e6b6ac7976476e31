"""Runs and verdicts as text, JSON and CSV."""
