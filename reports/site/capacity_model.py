"""How full each GPU type was, and the plan that follows. Unknown is None."""

from dataclasses import dataclass
from typing import Literal

# The first three give GPUs back, and no run is under two of them. Four explain long waits.
Action = Literal["split", "move", "fix", "short", "full", "badly-used", "not-full", "too-early"]


@dataclass
class Occupancy:
    """One GPU type of one cluster. Each share is of the time that its GPUs were installed."""

    gpu: str
    installed: float | None = None  # Cards or slices; the mean, where the number changed.
    allocated_pct: float | None = None
    used_pct: float | None = None
    wait_s: float | None = None  # The median,
    wait_p90_s: int | None = None  # and the wait that 9 in 10 jobs did not exceed.
    jobs_started: int = 0  # Those whose wait is known. An array is one.
    long_waits: int = 0
    installed_now: int | None = None
    unmeasured_pct: float | None = None
    full_wait_pct: float | None = None  # The part of the long waits in which the type was full.
    is_complete: bool = True  # False if runs that are not counted may have held it too.
    cluster: str = ""
    start: int = 0  # The part of the period whose runs are known.
    end: int = 0


@dataclass
class PlanStep:
    action: Action
    gpu: str | None
    cluster: str = ""
    to: str | None = None  # The type to move to, or the profile to split into.
    cards: int | None = None  # To split.
    gpu_hours: float | None = None  # What this step's runs held; for "fix", what they could free.
    cards_freed: float | None = None  # Whole cards of this type, on average.
    hours_needed: float | None = None  # Of records, where it is too early for a plan.
