"""Reads from slurmdbd what limits where a job may go: QOS limits and associations."""

from collections.abc import Collection, Iterable

from gpueff.model.limits import Partition, Qos
from gpueff.slurm.conf_files import Line
from gpueff.slurm.nodes import names
from gpueff.slurm.partitions import time_limit_s
from gpueff.slurm.shown_config import is_sacctmgrs_own
from gpueff.slurm.values import amount, size_mib, tres

QOS_FORMAT = "format=Name,MaxWall,MinTRES,MaxTRES,MaxTRESPerNode,MaxTRESPU,MaxTRESPA,GrpTRES"
ASSOCIATION_FORMAT = "format=Account,User,Partition,ParentName,QOS"


def rows(text: str, width: int) -> list[list[str]]:
    return [row for row in (line.split("|") for line in text.splitlines()) if len(row) == width]


def private_data(config: Line) -> set[str]:
    """What slurmdbd keeps private. Where sacctmgr does not show that, anything may be."""
    if is_sacctmgrs_own(config):
        return {"users", "accounts", "reservations"}
    return set(names(config.get("privatedata", "").lower()))


def read_qos(text: str) -> dict[str, Qos]:
    """Each QOS that has limits. What binds a user or a group binds one job too."""
    found = {}
    for name, wall, least, *most in rows(text, 8):
        qos = Qos(time_limit_s(wall), least=_amounts(least))
        for limits in most:
            for key, value in _amounts(limits).items():
                qos.most[key] = min(value, qos.most.get(key, value))
        if qos != Qos():
            found[name] = qos
    return found


def _amounts(text: str) -> dict[str, float]:
    read = {k: (size_mib if k == "mem" else amount)(v) for k, v in tres(text).items()}
    return {key.lower(): value for key, value in read.items() if value is not None}


def barred_places(associations: list[list[str]], partitions: Collection[str]) -> dict[str, str]:
    """`Inventory.barred`. Where a partition has no association, one without any is needed."""
    qos_by_user: dict[str, dict[str, set[str]]] = {}
    for account, user, partition, _, qos in associations:
        if user:
            qos_by_user.setdefault(f"{user}/{account}", {})[partition] = set(names(qos))
    barred = {}
    for key, places in qos_by_user.items():
        every_qos, ruled_out = set().union(*places.values()), []
        for name in partitions:
            allowed = places.get(name.lower(), places.get(name, places.get("")))
            if allowed is None:
                ruled_out.append(name)
            else:
                ruled_out += [f"{name}:{qos}" for qos in sorted(every_qos - allowed)]
        if ruled_out:
            barred[key] = ",".join(ruled_out)
    return barred


def add_subaccounts(
    partitions: Iterable[Partition], associations: list[list[str]], allow_too: bool
) -> None:
    """Extends DenyAccounts, and with `allow_too` AllowAccounts, to the accounts below them."""
    children: dict[str, list[str]] = {}
    for account, user, _, parent, _ in associations:
        if parent and not user:
            children.setdefault(parent, []).append(account)

    def with_descendants(accounts: list[str]) -> list[str]:
        found = list(accounts)
        for account in found:
            found += children.get(account, ())
        return sorted(set(found))

    for partition in partitions:
        partition.deny_accounts = with_descendants(partition.deny_accounts)
        if allow_too and partition.allow_accounts:
            partition.allow_accounts = with_descendants(partition.allow_accounts)
