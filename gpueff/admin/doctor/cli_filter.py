"""Checks the optional cli_filter.lua, by having sbatch load it."""

import os
import re
import shlex
import stat
import subprocess
from collections.abc import Iterator

from gpueff.admin.doctor.diagnosis import Diagnosis, fault, ok, warning
from gpueff.admin.doctor.host import Host
from gpueff.admin.setup import cli_filter
from gpueff.admin.setup.stubs import hook_path
from gpueff.admin.setup.trust import closed_part, weaknesses
from gpueff.slurm.command import environment, program_path
from gpueff.slurm.slurm_conf import script_text

_ANSWER = re.compile(r"^gpueff filter\t(\w+)\t(.*)\t(.*)$", re.MULTILINE)
_FAILED_TO_LOAD = re.compile(r"cannot create cli_filter context|failed to initialize cli_filter")
_HARM = "Every sbatch, salloc and srun on this host fails."


def check_filter(host: Host) -> Iterator[Diagnosis]:
    path = cli_filter.slurms_filter_path(host.slurm_conf)
    text = script_text(path)
    has_ours = cli_filter.has_filter(text, host.config)
    if not cli_filter.is_plugin_on(host.slurm_conf):
        if has_ours:
            cause = f"Slurm does not load {path}, so sbatch prints no note."
            yield warning(cause, "Add to slurm.conf:", cli_filter.plugins_line(host.slurm_conf))
        return
    copy = cli_filter.copy_command(host.config, host.slurm_conf)
    # A configless host gets the file from slurmctld, and need not have it on disk.
    if not os.path.isfile(path) and os.path.exists(host.slurm_conf.conf_path):
        yield fault(f"{path} is missing. {_HARM}", "Put it back, or take gpueff's:", copy)
        return
    found = [*_check_file(host, path)] if os.path.isfile(path) else []
    yield from found
    yield from (each for each in _check_loading(host, path, has_ours) if each.cure or not found)


def _check_file(host: Host, path: str) -> Iterator[Diagnosis]:
    if closed := closed_part(path):
        cause = f"Users cannot enter {closed}, so their submissions fail."
        yield fault(cause, "Open it:", f"chmod o+x {shlex.quote(closed)}")
    if not os.stat(path).st_mode & stat.S_IROTH:
        cause = f"Users cannot read {path}, so their submissions fail."
        yield fault(cause, "Open it:", f"chmod 644 {shlex.quote(path)}")
    ours = hook_path(host.config, cli_filter.FILE_NAME)
    if os.path.islink(path) and os.path.realpath(path) == ours:
        cause = f"{path} is a link. Every submission would fail if gpueff's file were gone."
        yield warning(cause, "Use a copy:", cli_filter.copy_command(host.config, host.slurm_conf))
    for weakness in weaknesses(path, host.slurm_conf.trusted_uids):
        cause = f"Every user runs {path}, which others can change: {weakness.cause}."
        yield fault(cause, "Mend that:", weakness.command)


def _check_loading(host: Host, path: str, has_ours: bool) -> Iterator[Diagnosis]:
    said, has_ended = _try_sbatch(host)
    if answer := _ANSWER.search(said):
        yield _judge_answer(host, path, *answer.groups())
    elif _FAILED_TO_LOAD.search(said):
        cure = "Mend it, or take lua out of CliFilterPlugins in slurm.conf. sbatch says:"
        yield fault(f"Slurm cannot load {path}. {_HARM}", cure, *said.splitlines()[:2])
    elif has_ours and has_ended:
        cause = f"{path} names gpueff's filter, but sbatch does not reach it."
        cure = "Run setup. Then make this the file's last line, above any `return`:"
        yield warning(cause, cure, cli_filter.loading_line(host.config))
    elif has_ended:
        text = f"{path} is the site's own. For gpueff's note at submission, end it with:"
        yield ok(text, cli_filter.loading_line(host.config))


def _try_sbatch(host: Host) -> tuple[str, bool]:
    """What sbatch says on standard error of a job that is not submitted, and whether it ended."""
    slurm = host.settings.slurm
    try:
        done = subprocess.run(
            [program_path(slurm, "sbatch"), "--test-only", "--wrap=true"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            env={**environment(slurm), "GPUEFF_FILTER_PROBE": "1"},
            timeout=slurm.timeout_s,
        )
    except subprocess.TimeoutExpired as late:  # Another check names a slurmctld that is down.
        return (late.stderr or b"").decode(errors="replace"), False
    return done.stderr.decode(errors="replace"), True


def _judge_answer(host: Host, path: str, edition: str, cluster: str, python: str) -> Diagnosis:
    wanted = host.slurm_conf.value("ClusterName").lower()
    if cluster != wanted:
        cause = f'gpueff\'s filter was written for the cluster "{cluster}", not for "{wanted}".'
    elif not os.path.exists(python):
        cause = f"gpueff's filter is silent, because {python} is not on this host."
    elif edition != cli_filter.edition(host.config, host.settings):
        cause = "gpueff's filter is from another release, or was written for other paths."
    else:
        return ok("sbatch loads gpueff's filter, which prints the note at submission.")
    ours = hook_path(host.config, cli_filter.FILE_NAME)
    cure = f"Run setup on a host that has slurm.conf. Then renew each copy of {ours}, as in {path}."
    return warning(cause, cure, host.setup_command)
