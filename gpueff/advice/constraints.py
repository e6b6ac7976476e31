"""What becomes of a job's --constraint when it moves to another GPU."""

import re

from gpueff.advice.request import RequestChange
from gpueff.inventory.catalog import describes_gpu
from gpueff.inventory.model import Offer


def moved_constraint(old: str | None, own: Offer | None, target: Offer) -> RequestChange | None:
    """The change, which may be empty. None if the target lacks a feature that is not about GPUs."""
    selecting = target.constraint or []
    clauses = [part.split("|") for part in re.split("[&,]", re.sub(r"[][()]|\*\d+", "", old or ""))]
    kept, dropped = [], False
    for alternatives in filter(any, clauses):
        if met := [feature for feature in alternatives if feature in target.features]:
            kept.append(met[0])
        elif any(describes_gpu(f) or (own and f in (own.constraint or ())) for f in alternatives):
            dropped = True
        else:
            return None
    # The last --constraint replaces all before it, and an empty one clears them.
    return RequestChange(constraint=(*selecting, *kept) if dropped or selecting else None)
