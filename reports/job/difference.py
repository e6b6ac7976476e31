"""Phrases for how a later run differs from an earlier one."""

from gpueff.advice.briefs import agree, same_gpus
from gpueff.base import units
from gpueff.inventory.catalog import recognise_device
from gpueff.model.history import RunBrief

SAME_SHARE = 0.05  # Runs of the same work differ this much by chance.
_SAME_S = 2  # Slurm counts whole seconds.


def gpus_held(run: RunBrief) -> str:
    """As in "an A100 80GB" or "4 x H100 on 2 nodes"."""
    request, label = run.request, run.gpu or run.request.gpu_type or "GPU"
    if request.shares:
        return f"{units.counted(request.shares, 'share')} of {units.with_article(label)}"
    nodes = f" on {request.nodes:,} nodes" if (request.nodes or 1) > 1 else ""
    count = request.gpus or 1
    return (f"{count:,} x {label}" if count > 1 else units.with_article(label)) + nodes


def request_difference(before: RunBrief, after: RunBrief) -> str:
    """As in "a T4, not an A100 80GB"; empty if they held the same."""
    old, new = before.request, after.request
    if not same_gpus(before, after) and gpus_held(before) != gpus_held(after):
        return f"{gpus_held(after)}, not {gpus_held(before)}"
    if old.cpus and new.cpus and old.cpus != new.cpus:
        return f"{units.counted(new.cpus, 'CPU')}, not {old.cpus:,}"
    if old.ram_mib and new.ram_mib and units.memory(old.ram_mib) != units.memory(new.ram_mib):
        return f"{units.memory(new.ram_mib)} of RAM, not {units.memory(old.ram_mib)}"
    return ""


def card_of(run: RunBrief) -> str | None:
    """The card that the run's GPUs are, or are slices of."""
    return recognise_device(run.gpu).whole_card if run.gpu else None


def same_card(before: RunBrief, after: RunBrief) -> bool:
    """Whether their card-hours are worth the same, and so can be subtracted."""
    return agree((card_of(before), card_of(after)))


def is_same_time(before: RunBrief, after: RunBrief) -> bool:
    before_s, after_s = before.elapsed_s or 0, after.elapsed_s or 0
    return abs(after_s - before_s) <= max(_SAME_S, SAME_SHARE * before_s)


def is_slower(before: RunBrief, after: RunBrief) -> bool:
    return (after.elapsed_s or 0) > (before.elapsed_s or 0) and not is_same_time(before, after)


def is_same_use(before: RunBrief, after: RunBrief) -> bool:
    """Whether their card-hours differ by no more than chance."""
    if gpus_held(before) == gpus_held(after) and is_same_time(before, after):
        return True
    old, new = before.card_hours or 0, after.card_hours or 0
    return same_card(before, after) and abs(new - old) <= SAME_SHARE * old


def run_time(before: RunBrief, after: RunBrief) -> str:
    """As in "ran 1.2 times as long"."""
    if is_same_time(before, after):
        return "ran about as long"
    ratio = (after.elapsed_s or 0) / (before.elapsed_s or 1)
    if ratio < 1:
        return f"ran in {units.percent(100 * ratio)} of the time"
    return f"ran {ratio:,.1f} times as long"


def card_hours(before: RunBrief, after: RunBrief) -> str:
    """The bare figures, as in "took 8.0 card-hours of T4 in place of 6.0 of A100 80GB"."""
    if is_same_use(before, after):
        return "took about as many card-hours"
    old, new = (units.gpu_hours(each.card_hours or 0) for each in (before, after))
    if same_card(before, after):
        return f"took {new} card-hours in place of {old}"
    return f"took {new} card-hours of {card_of(after)} in place of {old} of {card_of(before)}"


def result(before: RunBrief, after: RunBrief) -> str:
    """Of the same work, as in "saved 5.0 card-hours (83%), and ran 1.2 times as long"."""
    old, new, time = before.card_hours, after.card_hours, run_time(before, after)
    if not old or new is None:
        return time
    if is_same_use(before, after) or not same_card(before, after) or new > old:
        return f"{card_hours(before, after)}, and {time}"
    share = units.percent(100 * (old - new) / old)
    return f"saved {units.gpu_hours(old - new)} card-hours ({share}), and {time}"


def how_it_ended(run: RunBrief) -> str:
    """Of a run that is not whole, as in "ran into its time limit"."""
    if run.out_of_memory:
        return "ran out of GPU memory"
    ends = {
        "TIMEOUT": "ran into its time limit",
        "OUT_OF_MEMORY": "ran out of RAM",
        "CANCELLED": "was cancelled",
        "FAILED": "failed",
        "COMPLETED": "had a step that failed",
    }
    return ends.get(
        run.state or "", f"ended as {run.state}" if run.state else "ended with an error"
    )
