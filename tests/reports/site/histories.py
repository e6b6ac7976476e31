"""One script's runs, a day apart, stored with the history that the collector would keep."""

from gpueff.advice.history import history_from
from gpueff.model.workload import script_workload
from gpueff.spool.workloads import write_history
from tests.reports.site.stored_site import DAY, SLICE, gpu, inventory, run
from tests.rigs.builders import START


def of_script(day, *gpus, script="train.sh", uid=2001, first=START, **job):
    start = first + day * DAY
    workload = script_workload("lab", uid, f"/home/{script}")
    return run(*gpus, start=start, submit=start - 60, uid=uid, workload=workload, **job)


def light(day, hours=7, **job):
    """It holds a whole A100, of which a slice would do."""
    return of_script(day, gpu(10, hours, 4000), **job)


def on_slice(day, hours=7, **job):
    gres = next(each.gres for each in inventory().types if "1g.10gb" in each.gres)
    return of_script(
        day, gpu(60, hours, 4000, **SLICE), gpu_types={gres: 1}, partition="mig", **job
    )


def keep(site, *runs):
    site.store(*runs)
    write_history(site.settings, history_from(runs, inventory(), site.settings))
