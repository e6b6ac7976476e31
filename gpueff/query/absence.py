"""Finds out why this host has no figures for a job. A record that it cannot read is no lost one."""

import os
import time
from dataclasses import dataclass
from functools import cached_property

from gpueff.base.errors import GpueffError
from gpueff.model.codec import load_record
from gpueff.model.job import Job
from gpueff.model.matching import CLOCK_SKEW_S
from gpueff.model.record import NodeRecord
from gpueff.model.run import Run
from gpueff.settings.load import Settings
from gpueff.slurm.conf_files import read_conf, slurm_conf_path
from gpueff.slurm.slurm_conf import SlurmConf, script_text
from gpueff.spool.collector_status import Status, read_status
from gpueff.spool.own import KEEP_DAYS, OwnDirectory
from gpueff.spool.shared import SharedDirectory, archived_since

_ASK = "An admin can show it on the collector's host."


@dataclass
class UnrecordedRun(Run):
    is_counted: bool = False  # The collector stores it even so, and the site report has it.


@dataclass
class AbsentRun(UnrecordedRun):
    """A run without figures, for a known reason."""

    why: str = ""  # Continues "Job 41".
    is_out_of_reach: bool = False  # There is a record, or may be one, that cannot be read here.
    can_record: bool = False  # `gpueff record` would have given it figures.
    may_have_gpus: bool = False  # Accounting lists none, but counts no job's.


class Absences:
    """Explains the jobs of one question, and reads what they have in common once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._shared = SharedDirectory(settings)
        self._own = OwnDirectory()
        self.database_error: GpueffError | None = None

    def run(self, job: Job) -> Run:
        """The job's run without figures: an AbsentRun where the reason is known."""
        if not job.start:
            return Run(job)
        if why := self._unreadable_record(job):
            return AbsentRun(job, why=why, is_out_of_reach=True)
        has_gpus = bool(job.gpu_count or job.gpus_requested or job.gpu_shares)
        if not self._settings.recorder.records_job(job.partition, has_gpus):
            if has_gpus or self.counts_gpus or not self._not_recording(job):
                return Run(job)
            why = "has no GPU figures, and this site's accounting does not say which jobs had GPUs."
            return AbsentRun(job, why=why, can_record=True, may_have_gpus=True)
        if why := self._left_archive(job):
            return AbsentRun(job, why=why, is_out_of_reach=True)
        if why := self._not_recording(job):
            is_counted = self._status is not None and self._is_overdue(job)
            return AbsentRun(job, why=why, can_record=True, is_counted=is_counted)
        if why := self._out_of_sight:
            why, is_unset = f"has no figures on this host: {why}", self._settings.file is None
            return AbsentRun(job, why=why, is_out_of_reach=True, can_record=is_unset)
        return UnrecordedRun(job, is_counted=self._is_overdue(job))

    def _is_overdue(self, job: Job) -> bool:
        """Whether it ran under the collector, which has stopped waiting for its record."""
        if job.end is None or time.time() - job.end < self._settings.collector.node_wait_s:
            return False
        return self._status is None or (job.start or 0) >= int(self._status.first_pass)

    def _unreadable_record(self, job: Job) -> str | None:
        files: dict[str, type] = {self._shared.archive_file(job): Run}
        files |= dict.fromkeys(self._shared.live_files(job), NodeRecord)
        own = self._own.files_of(job.cluster, job.job_id_raw)
        files |= {file.path: Run for file in own if file.start >= (job.start or 0) - CLOCK_SKEW_S}
        for path, shape in files.items():
            try:
                if os.path.lexists(path):  # A closed folder does not tell whether it is there.
                    load_record(shape, path)
            except PermissionError:
                return f"was measured, but you may not read its record: {_closed(job)}. {_ASK}"
            except (OSError, GpueffError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                return f"was measured, but its record {path} cannot be read: {cause}."
        return None

    def _left_archive(self, job: Job) -> str | None:
        has_database = os.access(self._settings.paths.database, os.R_OK) and not self.database_error
        if job.end is None or has_database or self._status is None:
            return None
        if job.end < self._status.first_pass:  # It ran before gpueff was installed.
            return None
        if job.end >= max(self._status.pruned_until, archived_since(self._settings, time.time())):
            return None
        return (
            "is older than the archive on the shared directory, and has no comment with figures. "
            f"Only the database still has what gpueff recorded of it. {_ASK}"
        )

    @cached_property
    def _status(self) -> Status | None:
        return read_status(self._shared)

    def _not_recording(self, job: Job) -> str | None:
        """That the hooks are missing, if slurm.conf shows it. It tells only of its own cluster."""
        cluster, has_prolog = self._missing_hooks or (None, False)
        if cluster != job.cluster.lower():
            return None
        # The site's Prolog can reach gpueff's in ways that cannot be seen from here.
        if has_prolog and self._shared.has_archived(job.cluster):
            return None
        if job.uid != os.getuid() or time.time() - (job.end or time.time()) > KEEP_DAYS * 86400:
            # Its user's record is out of sight, or would have been pruned.
            lack = "has no record here"
        else:
            lack = "is not being recorded" if job.end is None else "was not recorded"
        return f"{lack}: Slurm's configuration has none of gpueff's hooks."

    @cached_property
    def _slurm_conf(self) -> SlurmConf | None:
        path = slurm_conf_path(self._settings.slurm)
        try:
            return SlurmConf(path, read_conf(path))
        except OSError:
            return None

    @cached_property
    def counts_gpus(self) -> bool:
        """Whether accounting has jobs' GPUs, as far as can be told."""
        conf = self._slurm_conf
        return conf is None or "gres/gpu" in conf.value("AccountingStorageTRES").lower()

    @cached_property
    def _missing_hooks(self) -> tuple[str, bool] | None:
        """The cluster and whether it has a Prolog; None if one of gpueff's hooks may be there."""
        if (slurm_conf := self._slurm_conf) is None:
            return None
        prologs = slurm_conf.hook_files("prolog")
        may_be_ours = (
            not os.access(file, os.R_OK) or "gpueff" in file + script_text(file) for file in prologs
        )
        if slurm_conf.plugin_line() or any(may_be_ours):
            return None
        return slurm_conf.value("ClusterName").lower(), bool(prologs)

    @property
    def _out_of_sight(self) -> str | None:
        settings = self._settings
        if self.database_error:
            return f"{self.database_error}."
        if self._shared.exists():
            return None
        if settings.file is None:
            return (
                "gpueff finds no configuration here. Either the site has not set up gpueff's "
                "hooks, or GPUEFF_CONFIG must name its gpueff.toml."
            )
        if settings.one_machine:
            return "gpueff is set for one machine, and keeps its records on another."
        return f"the shared directory {settings.paths.shared_dir} is not mounted, or is closed."


def _closed(job: Job) -> str:
    if job.uid != os.geteuid():
        return "this site keeps each run private to its user"
    return "this site keeps runs private, and its shared directory has no ACLs to let you in"
