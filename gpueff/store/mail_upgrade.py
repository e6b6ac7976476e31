"""Moved."""

from gpueff.collector.mail_upgrade import move_mail_out

__all__ = ["move_mail_out"]
