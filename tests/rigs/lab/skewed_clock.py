"""Loaded by every Python in a lab: shifts its time of day by the host's /run/clock-offset."""

import contextlib
import os
import time

with contextlib.suppress(FileNotFoundError, ValueError), open("/run/clock-offset") as setting:
    _offset_s = float(setting.read())
    _time, _time_ns, _getmtime = time.time, time.time_ns, os.path.getmtime
    time.time = lambda: _time() + _offset_s
    time.time_ns = lambda: _time_ns() + int(_offset_s * 1e9)
    os.path.getmtime = lambda path: _getmtime(path) + _offset_s
