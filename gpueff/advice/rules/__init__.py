"""The rules, a file each. A file has `RULE`, and `check(case)`, which returns a Finding or None."""

import importlib
import pkgutil

_FILES = [
    importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)
]
RULE_FILES = sorted(_FILES, key=lambda file: file.RULE.order)
CODES: list[str] = [file.RULE.code for file in RULE_FILES]
