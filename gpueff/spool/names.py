"""What records and runs are called in the shared directory."""

import re

from gpueff.model.codec import RecordError
from gpueff.model.record import NodeRecord
from gpueff.spool.folders import ARCHIVE, LIVE

_JOBS_PER_FOLDER = 1000
_NAME = re.compile(r"\w[\w.-]{0,79}", re.ASCII)


def live_name(cluster: str, job_id_raw: int, node: str) -> str:
    return f"{cluster}+{job_id_raw}+{node}.json"


def live_path(record: NodeRecord) -> str:
    _check_names(record)
    return f"{LIVE}/{live_name(record.cluster, record.job_id_raw, record.node)}"


def inbox_name(record: NodeRecord) -> str:
    """A job's records sort side by side, and shipping one twice leaves one file."""
    _check_names(record)
    return f"{record.cluster}+{record.job_id_raw}+{record.node}+{round(record.start * 1000)}.json"


def _check_names(record: NodeRecord) -> None:
    if not (_NAME.fullmatch(record.cluster) and _NAME.fullmatch(record.node)):
        raise RecordError("its cluster or node has no usable name")


def retired_name(record: NodeRecord) -> str:
    """For a live record in the inbox, which must never take the place of the final one."""
    return inbox_name(record).removesuffix(".json") + "+live.json"


def archive_path(cluster: str, job_id: str, base_id: int, start: int | None) -> str:
    return f"{archive_folder(cluster, base_id)}/{job_id}-{start}.json"


def archive_folder(cluster: str, base_id: int) -> str:
    return f"{ARCHIVE}/{cluster}/{base_id // _JOBS_PER_FOLDER}"
