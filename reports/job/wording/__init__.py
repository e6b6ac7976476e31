"""Each rule's words, in a file of the same name as the rule's."""

import importlib.util
from typing import Protocol, cast

from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.reports.job.phrases import Comparison, Sentences


class Wording(Protocol):
    MEANING: str  # For the site report's table.
    LABEL: str  # For the list of jobs; at most 14 characters.
    CHECK: str  # Ends "gpueff checked for" in an all-clear. A rule without it is not named there.

    def sentences(self, finding: Finding, verdict: Verdict) -> Sentences: ...

    def comparison(self, threshold: Threshold) -> Comparison:
        """Needed only where the rule calls `Case.compare`."""


def has_wording(code: str) -> bool:
    return importlib.util.find_spec(_module_name(code)) is not None


def wording_of(code: str) -> Wording:
    return cast(Wording, importlib.import_module(_module_name(code)))


def label(code: str) -> str:
    return getattr(wording_of(code), "LABEL", code.replace("-", " "))


def checked_for(code: str) -> str | None:
    return getattr(wording_of(code), "CHECK", None)


def _module_name(code: str) -> str:
    return f"{__name__}.{code.replace('-', '_')}"
