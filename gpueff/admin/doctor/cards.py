"""Names the cards whose latest run shows a fault of the card or its driver."""

from collections.abc import Iterator

from gpueff.admin.doctor.diagnosis import Diagnosis, fault, first_few
from gpueff.base.units import counted
from gpueff.model.held_gpu import HeldGpu
from gpueff.store.database import Database
from gpueff.store.runs import select_runs

_HOLDS = "EXISTS (SELECT 1 FROM stored_gpu AS g WHERE g.run_id = id AND node = ? AND uuid IS ?)"
_SUSPECT = """end > ? AND id IN (SELECT run_id FROM silent_node WHERE problem NOT NULL)
    ORDER BY end DESC LIMIT 1000"""


def check_cards(db: Database, since: float) -> Iterator[Diagnosis]:
    latest: dict[tuple[str, str | None], tuple[int, str, HeldGpu]] = {}
    for _, run in select_runs(db, _SUSPECT, (since,)):
        for gpu in run.gpus:
            if gpu.fault:
                latest.setdefault(
                    (gpu.node, gpu.device.uuid), (run.job.end or 0, run.job.job_id, gpu)
                )
    lines = sorted(
        f"{gpu.node} GPU {gpu.device.index}, job {job_id}: {gpu.fault}"
        for card, (end, job_id, gpu) in latest.items()
        if not any(select_runs(db, f"end > ? AND {_HOLDS} LIMIT 1", (end, *card)))
    )
    if lines:
        yield fault(
            f"The latest job found something wrong with {counted(len(lines), 'GPU')}.",
            "See `nvidia-smi` there; a reset may help. A sound run clears a GPU from this list:",
            *first_few(lines),
        )
