"""Errors that reach a person as one line."""


class GpueffError(Exception):
    """A failure whose message names its cause."""

    exit_code = 1


class UsageError(GpueffError):
    """The command line was wrong."""

    exit_code = 2
