"""What becomes of a job's --constraint when it moves to another GPU."""

import re

from gpueff.inventory.catalog import describes_gpu
from gpueff.inventory.eligibility import constraint_option
from gpueff.inventory.model import Offer


def moved_constraint(old: str | None, own: Offer | None, target: Offer) -> list[str] | None:
    """The option, if one is needed. None if the target lacks a feature that is not about GPUs."""
    selecting = target.constraint or []
    terms = [term.split("|") for term in re.split("[&,]", re.sub(r"[][()]|\*\d+", "", old or ""))]
    kept, dropped = [], False
    for alternatives in (term for term in terms if any(term)):
        if met := [feature for feature in alternatives if feature in target.features]:
            kept.append(met[0])
        elif any(describes_gpu(f) or (own and f in (own.constraint or ())) for f in alternatives):
            dropped = True
        else:
            return None
    if not (dropped or selecting):
        return []
    # The last --constraint replaces all before it, and an empty one clears them.
    return [constraint_option([*selecting, *kept])]
