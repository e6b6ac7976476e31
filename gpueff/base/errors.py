"""Errors that reach a person as one line."""


class GpueffError(Exception):
    """A failure whose message names its cause."""

    exit_code = 1


class UsageError(GpueffError):
    """The command line was wrong."""

    exit_code = 2


def is_expected(error: BaseException) -> bool:
    """Whether it comes from the surroundings; anything else is a bug."""
    return isinstance(error, GpueffError | OSError)


def cause_of(error: BaseException) -> str:
    """Any error in words, on one line."""
    text = " ".join(str(error).splitlines())
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if is_expected(error):
        return text
    return f"unexpected {type(error).__name__}" + (f": {text}" if text else "")
