"""Gives each sample its time, and skips those whose stamp is torn."""

import copy
from collections.abc import Iterator
from itertools import groupby, islice

from gpueff.standalone.log.lookahead import Lookahead
from gpueff.standalone.log.pacing import MAX_STEP_S
from gpueff.standalone.log.samples import LogError, Notes, Sample
from gpueff.standalone.log.stamps import Stamps


def timed(samples: Iterator[Sample], stamps: Stamps, notes: Notes) -> Iterator[Sample]:
    ahead = Lookahead(samples)
    stamp, at_s, unread = None, None, None
    before_s, last_s, last_length = None, None, None  # Of the last stamps that were read.
    for sample in ahead:
        if sample.stamp != stamp:
            stamp, text = sample.stamp, sample.stamp or ""
            if len(text) != last_length and _is_torn(text, before_s, last_s, ahead, stamps):
                at_s = None
            elif (at_s := _seconds(stamps, text, sample.line)) is not None:
                before_s, last_s, last_length = last_s, at_s, len(text)
        if at_s is None:
            unread = unread or sample
            notes.skip(sample.line)
        else:
            sample.at_s = at_s
            yield sample
    if unread and last_s is None:
        raise LogError(
            f"line {unread.line}: '{(unread.stamp or '').strip()[:60]}' is not a time of day; "
            "give the time between polls with --interval SECONDS"
        )


def _seconds(stamps: Stamps, text: str, line: int) -> float | None:
    try:
        return stamps.seconds(text)
    except LogError as error:
        raise LogError(f"line {line}: {error}") from None


def _is_torn(
    text: str, before_s: float | None, last_s: float | None, ahead: Lookahead, stamps: Stamps
) -> bool:
    """Whether a stamp that is unlike its neighbours in length does not lie between them either.

    It is tried on a copy, since a stamp also settles how those after it are read.
    """
    others = (stamp or "" for stamp, _ in groupby(sample.stamp for sample in ahead.following()))
    following = list(islice((other for other in others if other != text), 2))
    if len(text) in map(len, following[:1]) or (last_s is None and not following):
        return False
    trial = copy.copy(stamps)
    at_s = _tried(trial, text)
    if at_s is None:
        return True
    steps_s = [_tried(copy.copy(trial), other) for other in following]
    steps_s = [None if next_s is None else next_s - at_s for next_s in steps_s]
    onward_s = [step_s for step_s in steps_s if step_s is not None and step_s >= 0]
    if last_s is None:
        usual_s = onward_s[1] - onward_s[0] if onward_s[1:] else MAX_STEP_S
        return not (onward_s and _is_usual(onward_s[0], usual_s))
    if not following:
        return not _is_usual(at_s - last_s, MAX_STEP_S if before_s is None else last_s - before_s)
    return at_s < last_s or not onward_s


def _is_usual(step_s: float, usual_s: float) -> bool:
    """Whether a step at either end of the log is like the one next to it."""
    return 0 <= step_s <= 1.5 * abs(usual_s) + 1


def _tried(stamps: Stamps, text: str) -> float | None:
    try:
        return stamps.seconds(text)
    except LogError:
        return None
