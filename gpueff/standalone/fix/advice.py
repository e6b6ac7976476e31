"""Finds the advice for a script: from its own runs, or from one job."""

import os
from dataclasses import dataclass

from gpueff.advice.alternatives import Alternatives
from gpueff.advice.findings import Verdict
from gpueff.advice.judge import totals_of
from gpueff.advice.outcomes import way_back
from gpueff.base.errors import GpueffError
from gpueff.inventory.model import Inventory
from gpueff.inventory.published import load_inventory
from gpueff.model.history import request_of
from gpueff.model.run import Run
from gpueff.model.workload import script_workload
from gpueff.query.judged import judge_jobs
from gpueff.query.lookup import JobId, find_runs
from gpueff.query.workloads import workload_for
from gpueff.reports.job.status import HOW_TO_RECORD
from gpueff.settings.load import Settings
from gpueff.slurm.cluster import local_cluster
from gpueff.standalone.fix.header import Header
from gpueff.standalone.fix.target import Target, target_of


@dataclass
class Advice:
    verdict: Verdict
    run: Run  # The latest that it is from.
    inventory: Inventory

    def target(self, settings: Settings) -> Target:
        """The request to make: the advised one, or the old one where the advice hurt."""
        changes = [finding.change for finding in self.verdict.findings if finding.change]
        if self.verdict.withdrawn:
            changes = [way_back(self.verdict.withdrawn)]
        totals = totals_of([self.run], self.inventory, settings)
        own = Alternatives(totals, self.inventory, settings).own if totals else None
        return target_of(changes, request_of(self.run.job), own, self.inventory)


def advice_of_job(settings: Settings, job_id: JobId, cluster: str | None) -> Advice:
    (group,) = judge_jobs([find_runs(settings, job_id, cluster)], settings)
    members = [member for member in group.members if member.run.is_recorded]
    if not members:
        raise GpueffError(f"job {job_id} has no GPU figures. `gpueff {job_id}` says why")
    if len({member.run.job.component for member in members}) > 1:
        raise GpueffError(f"job {job_id} has several parts. Name one, as in --job {job_id}+0")
    last = max(members, key=lambda member: member.run.job.start or 0)
    return Advice(last.verdict, last.run, group.inventory or Inventory())


def advice_of_script(settings: Settings, path: str, header: Header, cluster: str | None) -> Advice:
    cluster = (cluster or local_cluster(settings.slurm) or load_inventory(settings).cluster).lower()
    uid, found = os.getuid(), []
    for key in {script_workload(cluster, uid, each).key for each in _spellings(path, header)}:
        workload = workload_for(settings, uid, cluster, key)
        if workload and workload.runs:
            found.append(Advice(workload.verdict, workload.runs[-1], workload.inventory))
    if not found:
        runs = f"finished GPU job of {path} in the last {settings.advice.workload_days:g} days"
        if settings.file is None:  # Without hooks, running it again would not help.
            raise GpueffError(f"gpueff has figures of no {runs}. {HOW_TO_RECORD}")
        raise GpueffError(f"you have no {runs}. Run it first, or name a job with --job JOBID")
    return max(found, key=lambda advice: advice.run.job.end or 0)


def _spellings(path: str, header: Header) -> set[str]:
    """The paths by which accounting may know the script. It joins WorkDir and what was typed."""
    found = {os.path.abspath(path), os.path.realpath(path)}
    typed = os.path.join(os.environ.get("PWD", ""), path)
    if os.path.isabs(typed) and os.path.realpath(typed) in found:
        found.add(typed)
    if directory := header.value("chdir"):
        for rest in (os.path.relpath(path), os.path.basename(path)):
            other = os.path.abspath(os.path.join(directory, rest))
            if not os.path.exists(other):  # Or else the runs may be that script's.
                found.add(other)
    return found
