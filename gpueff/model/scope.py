"""A part of the site, chosen by accounts, users and partitions, and the tree of accounts."""

from dataclasses import dataclass, field

ROOT = "root"


@dataclass
class AccountTree:
    """Each cluster's accounts, with their parents. A deleted account keeps its last one."""

    parents: dict[str, dict[str, str]] = field(default_factory=dict)

    def lineage(self, cluster: str, account: str) -> list[str]:
        """The account, its parent and so on, without root."""
        parents, found = self.parents.get(cluster, {}), []
        while account != ROOT and account not in found:
            found.append(account)
            account = parents.get(account, ROOT)
        return found

    def below(self, cluster: str, accounts: tuple[str, ...]) -> set[str]:
        """The accounts and all their sub-accounts."""
        known, chosen = self.parents.get(cluster, {}), set(accounts)
        return chosen | {name for name in known if chosen.intersection(self.lineage(cluster, name))}

    def at_depth(self, cluster: str, account: str, depth: int) -> str:
        """The account's ancestor that many levels below root, or itself if it is no deeper."""
        from_top = self.lineage(cluster, account)[::-1]
        return from_top[depth - 1] if len(from_top) > depth else account


@dataclass(frozen=True)
class Scope:
    """Which runs a report covers. An empty list rules out none; a run must meet all the others."""

    accounts: tuple[str, ...] = ()  # In lower case, as Slurm keeps them.
    users: tuple[str, ...] = ()  # Names or uids.
    partitions: tuple[str, ...] = ()
    depth: int | None = None  # Deeper accounts are summed under their ancestor at this one.
    tree: AccountTree = field(default_factory=AccountTree)

    @property
    def is_whole_site(self) -> bool:
        return not (self.narrows_places or self.users)

    @property
    def narrows_places(self) -> bool:
        return self.narrows_accounts or bool(self.partitions)

    @property
    def narrows_accounts(self) -> bool:
        return bool(self.accounts) and ROOT not in self.accounts

    @property
    def uids(self) -> list[int]:
        return [int(user) for user in self.users if user.isdecimal() and len(user) <= 10]

    def has_user(self, user: str | None, uid: int | None) -> bool:
        return not self.users or user in self.users or uid in self.uids

    def has_place(self, cluster: str, account: str | None, partition: str | None) -> bool:
        """Whether it covers runs under that account, in that partition."""
        if self.partitions and (partition or "").lower() not in map(str.lower, self.partitions):
            return False
        lineage = self.tree.lineage(cluster, account or ROOT)
        return not self.narrows_accounts or any(name in self.accounts for name in lineage)


WHOLE_SITE = Scope()
