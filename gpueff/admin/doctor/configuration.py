"""Checks gpueff.toml against itself and against the cluster."""

import os
import shlex
from collections.abc import Iterator

from gpueff.admin.doctor.diagnosis import Diagnosis, fault, ok, sentence, warning
from gpueff.admin.doctor.host import Host
from gpueff.admin.setup.commands import link_line
from gpueff.admin.setup.stubs import off_file
from gpueff.settings.load import describe_unknown, users_config


def check_settings(host: Host) -> Iterator[Diagnosis]:
    settings = host.settings
    for key in settings.unknown_keys:
        yield fault(sentence(describe_unknown(key)), f"Correct or remove it in {host.config}.")
    if not settings.unknown_keys:
        yield ok("The configuration is valid.")
    if os.path.lexists(off := off_file(host.config)):
        cause = "gpueff is switched off, so no job is recorded."
        yield fault(cause, "To switch it on:", f"rm {shlex.quote(off)}")
    yield from _check_partitions(host, "partitions")
    yield from _check_partitions(host, "whole_node_partitions")
    if settings.one_machine and host.slurm_conf.has_several_hosts:
        yield warning(
            "gpueff is set for one machine, but the cluster has several hosts. Each keeps its own "
            "records, and users on the others see only the comment.",
            "Set [paths] shared_dir to a directory that all mount, then follow the steps of:",
            host.setup_command,
        )
    if not host.is_mere_node:
        yield from _check_users_find(host.config)
    if os.geteuid() != 0:
        yield warning("Only root can check the accounts' rights, the backlog and mail.")


def _check_users_find(config: str) -> Iterator[Diagnosis]:
    cause, found = "Users find this configuration only if GPUEFF_CONFIG names it.", users_config()
    if found is None:
        yield warning(cause, "Set that for everyone, or link it:", link_line(config))
    elif found != config:
        yield warning(cause, f"Otherwise they get {found}. Set that for everyone, or remove it.")


def _check_partitions(host: Host, key: str) -> Iterator[Diagnosis]:
    """Finds names that slurm.conf lacks. Some may be right, for another cluster of the site."""
    names = getattr(host.settings.recorder, key)
    known = {line["partitionname"] for line in host.slurm_conf.lines if "partitionname" in line}
    known.discard("DEFAULT")
    unknown = [name for name in names if name not in known]
    if known and unknown:
        report = fault if unknown == names else warning
        yield report(
            f"[recorder] {key} lists {', '.join(unknown)}, which slurm.conf does not have.",
            f"This cluster's partitions are {', '.join(sorted(known))}.",
        )
    elif names and key == "partitions":
        yield ok(f"This is a pilot: only jobs in {', '.join(names)} are recorded.")
