"""The GPU is mostly busy, but with work that occupies little of it."""

from gpueff.advice.case import Case
from gpueff.advice.findings import Finding, Rule
from gpueff.advice.load import Load
from gpueff.inventory.hardware import Hardware

RULE = Rule("light-work", order=95, is_waste=True, is_underuse=True, needs_success=True)
# Without GPM, a job that holds more of the memory may be bound by it, as decoding is.
_LITTLE_MEMORY = 1 / 3


def check(case: Case) -> Finding | None:
    totals = case.totals
    if not case.is_mostly_busy or case.is_starved:
        return None
    signs = [_signs(case, own, load) for own, load in totals.loads.items()]
    if not all(signs):
        return None
    evidence = {**case.use_evidence(), **signs[0]}
    return Finding(RULE, evidence, _action(case))


def _signs(case: Case, own: Hardware, load: Load) -> dict[str, float]:
    """The figures that show light work on one kind of GPU; empty if none do."""
    advice = case.advice
    if own.profile and own.card_share < _LITTLE_MEMORY:  # A small slice is already the cure.
        return {}
    if load.sm_share is not None:
        shares = {"sm_pct": load.sm_share, "dram_pct": load.dram_share}
        # Few SMs can keep the memory bus at work, and then a smaller GPU would be much slower.
        name = max(shares, key=lambda each: shares[each] or 0)
        pct = 100 * (shares[name] or 0)
        case.compare(RULE, name, pct, advice.light_sm_pct)
        if pct >= advice.light_sm_pct:
            return {}
        shares["tensor_pct"] = load.tensor_share
        return {key: 100 * share for key, share in shares.items() if share is not None}
    power_share = own.power_share(load.power_w)
    if power_share is None or not load.busy_share or case.totals.fullest_share > _LITTLE_MEMORY:
        return {}
    pct = min(100.0, 100 * power_share / load.busy_share)
    case.compare(RULE, "power", pct, advice.light_power_pct)
    if pct >= advice.light_power_pct:
        return {}
    watts = {"power_w": load.power_w, "idle_w": own.idle_w, "power_limit_w": own.power_limit_w}
    return {key: value for key, value in watts.items() if value}


def _action(case: Case) -> str:
    totals = case.totals
    if totals.cut_short:
        return "rerun"
    if not case.has_spare_memory:
        return "profile"
    return "fewer-gpus" if totals.working > 1 else "share"
