"""Runs the checks side by side, each group in a child with a deadline."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

from gpueff.admin.doctor import trial
from gpueff.admin.doctor.accounting import check_accounting, check_privacy
from gpueff.admin.doctor.child import Child
from gpueff.admin.doctor.cli_filter import check_filter
from gpueff.admin.doctor.clock import check_nodes_clocks, check_own_clock
from gpueff.admin.doctor.collector import check_collector, check_runs
from gpueff.admin.doctor.configuration import check_settings
from gpueff.admin.doctor.diagnosis import Diagnosis, fault, sentence
from gpueff.admin.doctor.directories import (
    check_database_place,
    check_local_directory,
    check_shared_directory,
)
from gpueff.admin.doctor.gpus import check_gpu_types, check_nvml
from gpueff.admin.doctor.hooks import check_chain, check_hooks
from gpueff.admin.doctor.host import Host, survey_host
from gpueff.admin.doctor.mail import check_mail
from gpueff.admin.doctor.slurm_conf import check_running_conf, check_slurm_conf
from gpueff.admin.setup.commands import own_command
from gpueff.base.errors import GpueffError, cause_of
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError, impatient
from gpueff.spool.collector_host import collector_host, other_collector

Check = Callable[[Host], Iterable[Diagnosis]]

_MOUNT = "See whether its mount hangs."
_DAEMONS = "See whether slurmctld and slurmdbd answer."
# What each group depends on, the cure if that hangs, and its checks.
_GROUPS: tuple[tuple[str, str, tuple[Check, ...]], ...] = (
    ("The hooks and their Python", _MOUNT, (check_settings, check_slurm_conf, check_hooks)),
    ("Slurm's controller", _DAEMONS, (check_running_conf, check_own_clock)),
    ("sbatch's filter", "See what cli_filter.lua waits for.", (check_filter,)),
    ("NVML", "The driver hangs: see `nvidia-smi` and `dmesg`, or reboot.", (check_nvml,)),
    ("The node's directory", _MOUNT, (check_local_directory,)),
    (
        "The shared directory",
        _MOUNT,
        (check_shared_directory, check_chain, check_collector, check_privacy, check_gpu_types),
    ),
    (
        "The database",
        "See what holds its lock.",
        (check_database_place, check_runs, check_nodes_clocks),
    ),
    ("Slurm's accounting", _DAEMONS, (check_accounting,)),
    ("The mail relay", "Mend smtp_host and smtp_port in [mail].", (check_mail,)),
)


def find_host(settings: Settings, timeout_s: float) -> Host:
    # A stopped daemon must show as that, and not as the whole group being late.
    settings.slurm = impatient(settings.slurm, timeout_s / 4)
    settings.mail.timeout_s = min(settings.mail.timeout_s, timeout_s / 2)
    with Child(lambda: [survey_host(settings)], timeout_s) as child:
        host = next(iter(child), None)
    if host is None:
        raise GpueffError(f"slurm.conf or the database's place was not read in {timeout_s:g} s")
    # Apart, since a mount that hangs is for a later check to name.
    with Child(lambda: _published_role(settings), timeout_s / 4) as child:
        for other in child:
            host.other_collector, host.is_collector = other, other is None
    return host


def _published_role(settings: Settings) -> list[str | None]:
    """The other host that collects, or None for this one. Empty while no host has the role."""
    return [other_collector(settings)] if collector_host(settings) else []


def examine(host: Host, timeout_s: float) -> Iterator[Diagnosis]:
    with contextlib.ExitStack() as stack:
        children = [
            stack.enter_context(Child(functools.partial(_run, host, checks), timeout_s))
            for *_, checks in _GROUPS
        ]
        for (subject, cure, _), child in zip(_GROUPS, children, strict=True):
            yield from _results(child, subject, f"did not answer in {timeout_s:g} s", cure)


def _run(host: Host, checks: Sequence[Check]) -> Iterator[Diagnosis | None]:
    """The checks' diagnoses, then None: a child that crashed must not pass for a healthy one."""
    for check in checks:
        try:
            yield from check(host)
        except OSError as error:
            cause = f"{error.filename or 'A file'} cannot be checked: {error.strerror}."
            yield fault(cause, "Mend that, or run doctor as root.")
        except Exception as error:
            cause = sentence(f"a check failed: {cause_of(error)}")
            yield fault(cause, "Mend that, and run doctor again.")
    yield None


def _results(
    child: Child[Diagnosis | None], subject: str, if_late: str, cure: str
) -> Iterator[Diagnosis]:
    for diagnosis in child:
        if diagnosis is None:
            return
        yield diagnosis
    if child.is_late:
        yield fault(f"{subject} {if_late}.", cure)
    else:
        yield fault(f"{subject}: its check crashed.", "`dmesg` may say why.")


def try_job(
    host: Host, options: Sequence[str], queue_s: float, timeout_s: float
) -> Iterator[Diagnosis]:
    with Child(lambda: trial.default_options(host, options), timeout_s) as child:
        defaults = list(child)
    try:
        job_id = trial.submit(host, [*defaults, *options])
    except SlurmError as error:
        example = f"{own_command(host.settings, 'doctor', '--submit')} -- -p PARTITION -A ACCOUNT"
        yield fault(sentence(error), "Give it the options that a job needs here:", example)
        return
    checks = [functools.partial(trial.follow, job_id=job_id, queue_s=queue_s, step_s=timeout_s)]
    try:
        with Child(lambda: _run(host, checks), trial.longest_s(queue_s, timeout_s)) as follower:
            yield from _results(follower, f"Job {job_id}", "could not be followed", _MOUNT)
    finally:
        trial.cancel(host, job_id)
