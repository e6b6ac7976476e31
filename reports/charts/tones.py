"""Which colour a verdict has, in a list and on its own page alike."""

from gpueff.advice.rules import CODES
from gpueff.reports.job.wording import label

_FINDINGS = {label(code) for code in CODES if code != "too-little-data"}


def tone(advice_word: str) -> str:
    """The class of base.css that colours a word of the column Advice."""
    if advice_word in ("fine", "fine so far", "followed"):
        return "good"
    if advice_word in ("change back", label("out-of-memory"), label("gpu-fault")):
        return "bad"
    return "warning" if advice_word in _FINDINGS else ""
