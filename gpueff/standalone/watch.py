"""`gpueff watch`: finds what to watch, on the cluster or on this machine."""

from gpueff.query.lookup import parse_job_id
from gpueff.reports.live import choose
from gpueff.reports.live.follow import Follower, final_report, stored_runs
from gpueff.reports.live.pace import Pace
from gpueff.reports.live.scene import Scenes
from gpueff.settings.load import Settings
from gpueff.slurm.command import SlurmError
from gpueff.standalone.agent.local import local_scenes


def what_to_watch(job: str | None, settings: Settings, pace: Pace) -> Scenes | str:
    """Scenes; or text where there are none: jobs to choose from, or a finished job's report."""
    if job is not None:
        job_id = str(parse_job_id(job))
        found = choose.named_jobs(settings, job_id)
        if not found:
            return final_report(settings, stored_runs(settings, job_id))
    else:
        try:
            found, why = choose.own_jobs(settings), "you have no GPU job in the queue"
        except SlurmError as error:
            found, why = [], str(error)
        if not found:
            return local_scenes(pace, settings, f"{why}; and this machine has no GPU to watch")
    return choose.listing(found) if len(found) > 1 else Follower(settings, found[0], pace).scenes()
