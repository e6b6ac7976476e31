"""Checks Slurm's accounting: reading it, writing comments, and its privacy."""

import os
import stat
from collections.abc import Iterator

from gpueff.admin.doctor.diagnosis import Diagnosis, fault, ok, sentence, warning
from gpueff.admin.doctor.host import Host
from gpueff.admin.setup import jobstats
from gpueff.admin.setup.commands import operator_line, own_command
from gpueff.admin.setup.comments import comment_privacy, current_privacy
from gpueff.base.errors import GpueffError
from gpueff.collector.commenter import check_format
from gpueff.slurm import pyslurm_backend
from gpueff.slurm.accounting import OPERATOR_LEVELS, admin_level
from gpueff.slurm.command import SlurmError, is_usual_dir, program_path
from gpueff.spool.names import ARCHIVE
from gpueff.spool.service_account import collector_account
from gpueff.spool.shared import SharedDirectory

_PRIVATE = "Slurm keeps jobs private, by PrivateData=jobs"


def check_accounting(host: Host) -> Iterator[Diagnosis]:
    if host.slurm_problem or host.is_mere_node:
        return
    slurm, account = host.settings.slurm, collector_account(host.settings)
    name = account.pw_name if account else "root"
    try:
        level = admin_level(slurm, name)
    except SlurmError as error:
        cure = "gpueff needs slurmdbd: start it, and see that `sacct` works on this host."
        yield fault(sentence(error), cure)
        return
    found = os.path.dirname(program_path(slurm, "sacct"))
    if host.is_collector and found != slurm.bin_dir.rstrip("/") and not is_usual_dir(found):
        cause = f"Hooks and cron have no PATH that leads to Slurm's commands in {found}."
        yield fault(cause, "Put this in [slurm]:", f'bin_dir = "{found}"')
    yield _backend(host)
    if host.is_collector:
        is_trusted = account is None or account.pw_uid in host.slurm_conf.trusted_uids
        yield from _check_comments(host, name, "Operator" if is_trusted else level)


def _backend(host: Host) -> Diagnosis:
    slurm = host.settings.slurm
    reason = pyslurm_backend.why_unused(slurm)
    if reason is None:
        return ok("Accounting answers, through pyslurm.")
    text = f"Accounting answers, through Slurm's commands: {reason}."
    if slurm.backend == "commands" or (
        slurm.backend == "auto" and not pyslurm_backend.is_installed()
    ):
        return ok(text)
    release = host.slurm_conf.release.name if host.slurm_conf.release else "of this release"
    cure = f"Install a pyslurm for Slurm {release}, or put this in [slurm]:"
    return warning(text, cure, 'backend = "commands"')


def _check_comments(host: Host, name: str, level: str | None) -> Iterator[Diagnosis]:
    privacy = comment_privacy(host.settings)
    is_level_known = os.geteuid() == 0 or level is not None  # PrivateData can hide a user.
    lacks_right = is_level_known and level not in OPERATOR_LEVELS
    if privacy and privacy.text and privacy.allowed is False:
        yield ok(f"{privacy.text} {privacy.cure}", *privacy.lines)
    elif privacy and privacy.text:
        yield warning(privacy.text, privacy.cure, *privacy.lines)
    if privacy and privacy.private and lacks_right:
        cause = f"{name} is not an Operator in Slurm, so PrivateData=jobs hides all jobs from it."
        yield fault(cause, "No run is stored until:", operator_line(name, level))
        return
    if host.settings.comment.format == "off":
        yield ok("Comments are off.")
        return
    if privacy and privacy.allowed is False:
        return
    try:
        check_format(host.settings)
    except GpueffError as error:
        yield fault(sentence(error), "Put this in [comment]:", 'format = "text"')
    if sign := jobstats.sign_in_hooks(host.slurm_conf):
        cause = f"{sign}, and its comments replace gpueff's."
        yield warning(cause, "Put this in [comment]:", 'format = "off"')
    if level in OPERATOR_LEVELS:
        yield ok(f"{name} may write comments.")
    elif lacks_right:
        cause = f"{name} is not an Operator in Slurm, so it cannot write comments."
        yield fault(cause, 'Set [comment] format = "off", or:', operator_line(name, level))


def check_privacy(host: Host) -> Iterator[Diagnosis]:
    settings, shared = host.settings, SharedDirectory(host.settings)
    if host.slurm_problem or host.is_mere_node or not os.path.isdir(shared.path(ARCHIVE)):
        return
    try:
        is_private = current_privacy(settings)
    except SlurmError:
        return  # Another check reports that.
    access, cure = settings.service.access, "On the collector's host:"
    setup = own_command(settings, "setup")
    if shared.is_open and access == "open" and is_private:
        cause = f"{_PRIVATE}, but [service] access lets users read each other's runs."
        yield warning(cause, "If that is not meant, put this there:", 'access = "auto"')
    elif shared.is_open and (access == "closed" or is_private):
        rule = _PRIVATE if is_private else '[service] access is "closed"'
        yield fault(f"{rule}, but users can still read each other's runs.", cure, setup)
    elif shared.is_open and access == "auto" and is_private is None:
        cause = (
            "Slurm does not tell whether jobs are private, but users can read each other's runs."
        )
        yield fault(cause, cure, setup)
    elif shared.is_open:
        yield ok("Users can read each other's runs.")
    elif access == "open" or (access == "auto" and is_private is False):
        yield warning("Jobs are not private here, but stored runs still are.", cure, setup)
    elif host.is_collector and _is_public(settings.paths.database):
        cause = "Stored runs are private here, but every user can read the database."
        yield fault(cause, "A pass closes it:", own_command(settings, "collect"))
    else:
        yield ok("Users can read only their own runs.")


def _is_public(path: str) -> bool:
    return os.path.exists(path) and bool(os.stat(path).st_mode & stat.S_IROTH)
