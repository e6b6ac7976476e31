"""Each rule's words, in a file of the same name as the rule's."""

import importlib
from typing import Protocol, cast

from gpueff.advice.findings import Finding, Threshold, Verdict
from gpueff.reports.job.phrases import Comparison, Sentences


class Wording(Protocol):
    MEANING: str  # For the site report's table.

    def sentences(self, finding: Finding, verdict: Verdict) -> Sentences: ...

    def comparison(self, threshold: Threshold) -> Comparison:
        """Needed only where the rule calls `Case.compare`."""


def wording_of(code: str) -> Wording:
    return cast(Wording, importlib.import_module(f"{__name__}.{code.replace('-', '_')}"))
