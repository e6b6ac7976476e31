"""Reads a script, shows a change to it as a diff, and replaces it."""

import contextlib
import difflib
import os
import re
import shutil
import tempfile

from gpueff.base.errors import GpueffError
from gpueff.base.files import UnsafeFileError, read_regular, remove

_MAX_BYTES = 4 << 20  # Slurm's own limit, unless a site raises it.


def read_script(path: str) -> str:
    """The text, from which `as_bytes` gives the same bytes. Refuses what sbatch would refuse."""
    try:
        content = read_regular(os.path.realpath(path), _MAX_BYTES)
    except FileNotFoundError:
        raise GpueffError(f"there is no file {path}. Run this in the script's folder") from None
    except UnsafeFileError as error:
        raise GpueffError(f"{path} cannot be a batch script: {error}") from None
    if content.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        cause = f"it starts with a byte order mark. Run `dos2unix {path}`"
    elif b"\0" in content:
        cause = "it is not plain text"
    elif b"\r\n" in content:
        cause = f"it has DOS line breaks (CRLF). Run `dos2unix {path}`"
    elif not content.startswith(b"#!"):
        cause = "its first line does not start with #!, as in #!/bin/bash"
    elif b"\r" in content and b"\n" not in content:  # sbatch takes it, as one line.
        raise GpueffError(f"{path} cannot run: it has Mac line breaks (CR). Run `mac2unix {path}`")
    else:
        return content.decode(errors="surrogateescape")
    raise GpueffError(f"sbatch would refuse {path}: {cause}")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def unified_diff(path: str, old: str, new: str) -> str:
    """The change, as `patch` takes it."""
    name = os.path.relpath(os.path.realpath(path)) if os.path.islink(path) else path
    name += "\t" if " " in name else ""  # A tab tells patch where the name ends.
    old_lines, new_lines = (re.findall(".*\n|.+", text) for text in (old, new))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in difflib.unified_diff(old_lines, new_lines, name, name)
    )


def write_script(path: str, old: str, new: str) -> None:
    """Replaces the file in one step, with its owner, group, mode and ACL. A link to it stays."""
    real = os.path.realpath(path)
    directory, status = os.path.dirname(real), os.stat(real)
    for needed in (real, directory):
        if not os.access(needed, os.W_OK):
            raise GpueffError(f"nothing was written: {needed} is read-only for you")
    descriptor, fresh = tempfile.mkstemp(".tmp", ".gpueff-fix.", directory)
    try:
        with open(descriptor, "wb") as stream:
            stream.write(as_bytes(new))
            stream.flush()
            os.fsync(descriptor)
        with contextlib.suppress(PermissionError):
            os.chown(fresh, status.st_uid, status.st_gid)
        if (os.stat(fresh).st_uid, os.stat(fresh).st_gid) != (status.st_uid, status.st_gid):
            raise GpueffError(f"nothing was written: {path} would get another owner or group")
        shutil.copystat(real, fresh)
        os.utime(fresh)
        if read_script(path) != old:
            raise GpueffError(f"nothing was written: {path} has just been changed. Try again")
        os.replace(fresh, real)
    finally:
        remove(fresh)
