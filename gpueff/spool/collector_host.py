"""Which host collects and sends mail. The shared directory names it, so there is only one."""

import os
from dataclasses import dataclass

from gpueff.base.errors import GpueffError
from gpueff.base.text import printable
from gpueff.model.codec import RecordError, encode, load_record
from gpueff.settings.load import Settings
from gpueff.spool.names import COLLECTOR_HOST
from gpueff.spool.shared import SharedDirectory


@dataclass
class _Role:
    host: str


def collector_host(settings: Settings) -> str | None:
    """The collector's host name; None on one machine, and until a host has claimed the role."""
    if settings.one_machine:
        return None
    path = SharedDirectory(settings).path(COLLECTOR_HOST)
    try:
        role = load_record(_Role, path)
    except RecordError as error:
        raise GpueffError(
            f"{path} is damaged ({error}); run `gpueff collect --take-over` on the collector's host"
        ) from None
    return printable(role.host) if role else None


def other_collector(settings: Settings) -> str | None:
    """The host that has the role, unless it is this one."""
    host, own = collector_host(settings), os.uname().nodename
    # A host may gain or lose its domain.
    if host is None or host in (own, own.partition(".")[0]) or own == host.partition(".")[0]:
        return None
    return host


def require_role(settings: Settings) -> None:
    """Raises if another host is the collector's."""
    if host := other_collector(settings):
        raise GpueffError(
            f"the collector and its mail run on {host}; to move them to this host, "
            "run `gpueff collect --take-over` here"
        )


def claim_role(settings: Settings) -> None:
    if not settings.one_machine:
        content = encode(_Role(os.uname().nodename))
        SharedDirectory(settings).publish(COLLECTOR_HOST, content, durable=True)
