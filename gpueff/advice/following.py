"""Decides whether runs followed a piece of advice, and whether it hurt them."""

from collections.abc import Sequence
from statistics import median

from gpueff.advice.briefs import agree, same_host
from gpueff.model.history import GivenAdvice, Harm, History, RunBrief
from gpueff.settings.load import Settings

_FAR_SLOWER = 1.5  # Times the stated slowdown.
_NOISE_S = 3  # Slurm counts whole seconds, and a job takes a moment to start and end.
_NOISE_SHARE = 0.1  # Of min_elapsed_s.
_BY_CHANCE = 0.1  # Failures that the old request makes likelier than this are not the advice's.
_OTHER_WORK, _OTHER_WORK_MIB = 2, 1024


def is_after(run: RunBrief, advice: GivenAdvice) -> bool:
    """Whether the run's user could have known of the advice."""
    return (run.submit or run.start) >= advice.time and run.job_id != advice.job_id


def follows(run: RunBrief, advice: GivenAdvice) -> bool:
    """Whether the run had the advised GPUs or, where those stay, about the advised CPUs and RAM."""
    had, before, after = run.request, advice.before, advice.after
    if advice.gpu:
        types = {(each or "").lower() for each in (had.gpu_type, after.gpu_type)}
        is_new_type = after.gpu_type and after.gpu_type != before.gpu_type and len(types) == 1
        return bool(run.gpu == advice.gpu or is_new_type) and agree((had.gpus, after.gpus))
    if not agree((run.gpu, advice.gpu_before)):
        return False
    for name in ("gpus", "nodes", "cpus", "ram_mib"):
        now, old, new = (getattr(each, name) for each in (had, before, after))
        if None not in (now, old, new) and new != old:
            is_exact = name in ("gpus", "nodes")
            if now == new or (not is_exact and (now - old) / (new - old) >= 0.5):
                return is_exact or agree((had.gpus, before.gpus))
            if is_exact:
                return False
    return False


def keeps_request(run: RunBrief, advice: GivenAdvice) -> bool:
    """Whether the run still had what the advice was to change."""
    had, before = run.request, advice.before
    same = agree((run.gpu, advice.gpu_before), (had.gpus, before.gpus), (had.nodes, before.nodes))
    is_about_gpus = advice.after.gpus is not None
    return same and (is_about_gpus or same_host(had, before)) and not follows(run, advice)


def ignores(run: RunBrief, advice: GivenAdvice) -> bool:
    """Whether the run kept its request, though the advice was known and still holds after it."""
    holds = advice.lapsed_time is None or run.end < advice.lapsed_time
    is_withdrawn = advice.status == "withdrawn" and run.end >= (advice.status_time or 0)
    return holds and not is_withdrawn and is_after(run, advice) and keeps_request(run, advice)


def followed_by(history: History, run: RunBrief) -> GivenAdvice | None:
    """The latest advice that the run follows."""
    followed = (each for each in history.advice[::-1] if follows(run, each))
    return next((each for each in followed if is_after(run, each)), None)


def withdrawn_for(history: History, run: RunBrief) -> GivenAdvice | None:
    """The withdrawn advice that the run follows, unless its user has since made it work."""
    advice = followed_by(history, run)
    if advice is None or advice.status != "withdrawn":
        return None
    hurt = advice.status_time or 0
    since = [each for each in history.runs if (each.submit or each.start) >= hurt]
    since = [each for each in since if follows(each, advice)]
    last = [each for each in since if each.submission == since[-1].submission]
    is_mended = advice.harm != "slow" and last and all(each.is_whole for each in last)
    return None if is_mended else advice


def memory_changed(one_mib: int | None, other_mib: int | None) -> bool:
    """Whether two peaks are too far apart for the same work."""
    if one_mib is None or other_mib is None:
        return False
    least, most = sorted((one_mib, other_mib))
    return most > max(_OTHER_WORK * least, least + _OTHER_WORK_MIB)


def far_quicker(elapsed_s: float | None, before_s: float | None) -> bool:
    """Whether the time shrank too much for the same work on no more hardware."""
    if elapsed_s is None or before_s is None:
        return False
    return _OTHER_WORK * elapsed_s + _NOISE_S < before_s


def work_changed(before: RunBrief, after: RunBrief) -> bool:
    """Whether the two evidently did different work, so that their hours cannot be compared."""
    if agree((before.working_gpus or None, after.working_gpus or None)) and memory_changed(
        before.mem_peak_mib, after.mem_peak_mib
    ):
        return True
    old, new = before.request, after.request
    sizes = (old.gpus, new.gpus), (old.cpus, new.cpus), (before.gpu_mem_mib, after.gpu_mem_mib)
    has_more = any((now or 0) > (was or 0) for was, now in sizes)
    return not has_more and far_quicker(after.elapsed_s, before.elapsed_s)


def is_comparable(run: RunBrief, advice: GivenAdvice) -> bool:
    """Whether the run is whole, and did the work of the runs before the advice as far as shows."""
    if not (run.is_whole and run.elapsed_s is not None and advice.usual_elapsed_s):
        return False
    if memory_changed(run.mem_peak_mib, advice.mem_peak_mib):
        return False
    has_more_cpus = (run.request.cpus or 0) > (advice.before.cpus or 0)
    return has_more_cpus or not far_quicker(run.elapsed_s, advice.shortest_s)


def harm_of(
    advice: GivenAdvice, runs: Sequence[RunBrief], settings: Settings
) -> tuple[Harm, RunBrief] | None:
    """How the advice hurt, and the run that showed it. `runs` are those after it, oldest first."""
    followers = [run for run in runs if follows(run, advice)]
    # What goes wrong after many good runs is no longer the advice's doing.
    first = list(dict.fromkeys(run.submission for run in followers))
    tried = [run for run in followers if run.submission in first[: settings.advice.workload_runs]]
    for run in tried:
        if _lacked_memory(run, advice):
            return "out-of-memory", run
        if _lacked_time(run, advice):
            return "timeout", run
    if slow := _first_slow([run for run in tried if is_comparable(run, advice)], advice, settings):
        return "slow", slow
    failed = [run for run in tried if run.failed]
    if not failed or any(run.is_whole for run in followers):
        return None
    back = [run for run in runs if run.start >= failed[0].end and keeps_request(run, advice)]
    fails_anyway = back and back[0].failed
    if fails_anyway or advice.failed_share ** len(failed) >= _BY_CHANCE:
        return None
    return "failed", failed[0]


def _lacked_memory(run: RunBrief, advice: GivenAdvice) -> bool:
    if run.state == "OUT_OF_MEMORY":
        return (run.request.ram_mib or 0) < (advice.before.ram_mib or 0)
    return run.out_of_memory and advice.after.gpus is not None


def _lacked_time(run: RunBrief, advice: GivenAdvice) -> bool:
    """Whether it timed out, and not for a limit that its user had lowered too far."""
    return run.state == "TIMEOUT" and (run.elapsed_s or 0) >= (advice.longest_s or 0)


def _first_slow(runs: list[RunBrief], advice: GivenAdvice, settings: Settings) -> RunBrief | None:
    """The first run that was far slower than stated, if most were."""
    noise_s = max(_NOISE_S, _NOISE_SHARE * settings.advice.min_elapsed_s)
    stated = advice.slowdown or 1
    limit_s = max(
        _FAR_SLOWER * stated * (advice.usual_elapsed_s or 0),
        stated * (advice.longest_s or 0) + noise_s,
    )
    if not runs or median(run.elapsed_s or 0 for run in runs) <= limit_s:
        return None
    return next(run for run in runs if (run.elapsed_s or 0) > limit_s)
