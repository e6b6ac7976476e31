"""What the pages of jobs and of runs share: the choices in their address, and paging."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from flask import request

from gpueff.base.errors import UsageError
from gpueff.settings.load import Settings

T = TypeVar("T")
PAGE_SIZE = 50
_DAYS = (1, 7, 30, 90, 365)
_MOST_DAYS = 3660


def asked_number(name: str) -> int | None:
    """The whole number of that name in the address, if there is one."""
    text = request.args.get(name, "").strip()
    if text and not re.fullmatch(r"[0-9]{1,10}", text):
        raise UsageError(f"'{name}' in the address must be a whole number")
    return int(text) if text else None


def asked_days() -> int | None:
    days = asked_number("days")
    if days is not None and not 1 <= days <= _MOST_DAYS:
        raise UsageError(f"'days' in the address must be between 1 and {_MOST_DAYS}")
    return days


def asked_cluster() -> str | None:
    """One cluster's name. sacct would also take a list, "all" or -1, where ids are ambiguous."""
    cluster = request.args.get("cluster", "").lower()
    if cluster == "all" or not re.fullmatch(r"(\w[\w.-]{0,63})?", cluster):
        raise UsageError("'cluster' in the address must be the name of one cluster")
    return cluster or None


def day_choices(settings: Settings, chosen: int) -> list[int]:
    return sorted({*_DAYS, usual_days(settings), chosen})


def usual_days(settings: Settings) -> int:
    return max(1, math.ceil(settings.advice.workload_days))


@dataclass
class Page(Generic[T]):
    items: Sequence[T]
    number: int  # From 1.
    last: int
    total: int  # Of the items on all pages.

    @property
    def span(self) -> str:
        first = (self.number - 1) * PAGE_SIZE
        return f"{first + 1:,} to {first + len(self.items):,} of {self.total:,}"


def asked_page(items: Sequence[T]) -> Page[T]:
    """The page that the address names, or the nearest: a list can shrink under a kept link."""
    last = max(1, math.ceil(len(items) / PAGE_SIZE))
    number = min(asked_number("page") or 1, last)
    return Page(items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE], number, last, len(items))
