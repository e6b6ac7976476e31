"""The rules, a file each. A file has `RULE`, and `check`, which returns its finding or None."""

import importlib
import pkgutil
from typing import Protocol, cast

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule


class RuleFile(Protocol):
    RULE: Rule

    def check(self, case: Case) -> Finding | None: ...


_FILES = [
    cast(RuleFile, importlib.import_module(f"{__name__}.{module.name}"))
    for module in pkgutil.iter_modules(__path__)
]
RULE_FILES = sorted(_FILES, key=lambda file: file.RULE.order)
CODES = [file.RULE.code for file in RULE_FILES]
