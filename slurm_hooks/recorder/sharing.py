"""One job's part in the use of a GPU that others may use too."""

from collections.abc import Mapping, Sequence

from gpueff.slurm_hooks.devices.owners import Owner
from gpueff.slurm_hooks.devices.readings import Process

# Use per process is sampled, and so only roughly adds up to the card's.
_ROUGHLY, _CLOSELY = 0.5, 0.75
_ROUNDING_PCT = 1


def accounting_for(
    device_samples: Sequence[float], by_pid: Mapping[int, float] | None, share: float = _ROUGHLY
) -> Mapping[int, float] | None:
    """`by_pid` if it explains that share of the card's work, else None."""
    if by_pid is None or not device_samples:
        return None
    device_pct = sum(device_samples) / len(device_samples)
    return by_pid if sum(by_pid.values()) >= share * device_pct - _ROUNDING_PCT else None


def own_utilization(
    device_samples: Sequence[float],
    by_pid: Mapping[int, float] | None,
    owners: Mapping[int, Owner],
    mps_clients: set[int],
) -> Sequence[float]:
    """The job's samples; none where they cannot be told. `owners` has the interval's processes."""
    if not any(device_samples):
        return device_samples
    pids = {kind: {pid for pid, owner in owners.items() if owner is kind} for kind in Owner}
    ours = pids[Owner.THIS_JOB]
    strangers = pids[Owner.UNKNOWN]
    # To say that the job did nothing takes the better proof.
    shows_ours = any(by_pid.get(pid) for pid in ours) if by_pid else False
    by_pid = accounting_for(device_samples, by_pid, _ROUGHLY if shows_ours else _CLOSELY)
    if mps_clients:  # Their work is booked to MPS's server, which belongs to no job.
        strangers &= mps_clients
    elif by_pid is not None:
        strangers = {pid for pid in strangers if by_pid.get(pid)}
    if strangers or not owners:
        return []
    if not ours:
        return [0]
    if not pids[Owner.ANOTHER_JOB]:
        return device_samples
    if by_pid is None or ours & mps_clients:
        return []
    device_pct = sum(device_samples) / len(device_samples)
    return [min(device_pct, sum(by_pid.get(pid, 0) for pid in ours))]


def own_memory_mib(processes: Sequence[Process], owners: Mapping[int, Owner]) -> int | None:
    """The job's memory; None while it has no process, and one that is nobody's could be its."""
    sizes = [each.mem_mib for each in processes if owners[each.pid] is Owner.THIS_JOB]
    suspects = [each for each in processes if each.through_mps] or processes
    if None in sizes or (not sizes and any(owners[each.pid] is Owner.UNKNOWN for each in suspects)):
        return None
    return sum(filter(None, sizes))
