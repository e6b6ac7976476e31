"""Moved."""

from gpueff.collector.privacy import should_be_open
from gpueff.spool.permissions import set_access

__all__ = ["set_access", "should_be_open"]
