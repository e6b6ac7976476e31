"""Tells whether anything in a directory was touched."""


def snapshot(top):
    """For each path, its content and status. The change time also shows a write of the same."""
    found = {}
    for path in (top, *top.rglob("*")):
        status = path.lstat()
        content = path.read_bytes() if path.is_file() else None
        found[path] = (content, status.st_ino, status.st_mode, status.st_uid, status.st_ctime_ns)
    return found
