"""The command lines that setup and doctor give an admin to paste."""

import os
import shlex
import sys

from gpueff.settings.load import SYSTEM_CONFIG, SYSTEM_STATE_DIR, Settings

_PACKAGE_COMMAND = "/usr/bin/gpueff"
_PACKAGE_TIMER = "/usr/lib/systemd/system/gpueff-collect.timer"


def own_command(settings: Settings, command: str, *options: str) -> str:
    """A gpueff command that works from any shell and from cron, for this installation."""
    config = settings.file
    if config is None or config == SYSTEM_CONFIG:
        where = []
    elif command == "setup" and os.path.dirname(config) == settings.state_dir:
        where = ["--prefix", settings.state_dir]
    else:
        where = ["--config", config]
    return shlex.join([*_own_program(), command, *options, *where])


def _own_program() -> list[str]:
    program = os.path.join(os.path.dirname(sys.executable), "gpueff")
    if not os.path.exists(program):
        return [sys.executable, "-I", "-m", "gpueff"]
    is_packaged = os.path.realpath(_PACKAGE_COMMAND) == os.path.realpath(program)
    return [_PACKAGE_COMMAND if is_packaged else program]


def operator_line(account: str, admin_level: str | None) -> str:
    if admin_level is None:
        return f"sacctmgr -i add user {shlex.quote(account)} account=root adminlevel=operator"
    return f"sacctmgr -i modify user {shlex.quote(account)} set adminlevel=operator"


def timer_line(settings: Settings) -> str:
    if settings.state_dir == SYSTEM_STATE_DIR and os.path.exists(_PACKAGE_TIMER):
        return f"systemctl enable --now {os.path.basename(_PACKAGE_TIMER)}"
    line = f"* * * * * root {own_command(settings, 'collect', '--quiet')}"
    return f"echo {shlex.quote(line)} > /etc/cron.d/gpueff"


def link_line(config: str) -> str:
    return (
        f"mkdir -p {os.path.dirname(SYSTEM_CONFIG)} && ln -s {shlex.quote(config)} {SYSTEM_CONFIG}"
    )
