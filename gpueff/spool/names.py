"""What every folder and file in the shared directory is called. docs/formats.md lists them too."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from gpueff.model.codec import RecordError
from gpueff.model.job import Job

if TYPE_CHECKING:  # A lookup needs a name before it can start sacct.
    from gpueff.model.record import NodeRecord

# Folders
INBOX = "inbox"  # Final node records, until they are stored.
LIVE = "live"  # Each node's latest record of a job.
ARCHIVE = "archive"  # Stored runs.
REJECTED = "rejected"
VOIDS = "voids"
SNOOZE = "snooze"
MAIL = "mail"  # Each user's copies of their mail.
WORKLOADS = "workloads"  # Each user's histories, and their notes for the time of submission.
ACCOUNTS = "accounts"  # Each account's runs in brief, for its coordinators.
PRIVATE = "private"
LEDGER = "private/mail"
CANCELLATIONS = "private/cancellations"
TOMBSTONES = "private/forgotten"

# Files at the top, which everyone may read
INVENTORY = "inventory.json"
STATUS = "collector.json"
COLLECTOR_HOST = "collector-host.json"
HOOKS_FILE = "hooks.json"
PRIVACY = "privacy.json"
NODE_VOIDS = "node-voids.json"

ACCOUNT_TREE = "accounts.json"  # In PRIVATE.

_JOBS_PER_FOLDER = 1000
_NAME = re.compile(r"\w[\w.-]{0,79}", re.ASCII)


def live_name(cluster: str, job_id_raw: int, node: str) -> str:
    return f"{cluster}+{job_id_raw}+{node}.json"


def live_path(record: NodeRecord) -> str:
    _check_names(record)
    return f"{LIVE}/{live_name(record.cluster, record.job_id_raw, record.node)}"


def inbox_name(record: NodeRecord) -> str:
    """A final record's name. A job's records sort side by side, and a repeat leaves one file."""
    _check_names(record)
    return f"{record.cluster}+{record.job_id_raw}+{record.node}+{round(record.start * 1000)}.json"


def own_name(record: NodeRecord, job: Job, part: str) -> str:
    """A record's name in its user's own directory. Checkpoints and the final record share it."""
    _check_names(record)
    start_ms = round(record.start * 1000)
    return f"{record.job_id_raw}+{job.base_id}+{record.node}+{start_ms}+{part}.json"


def _check_names(record: NodeRecord) -> None:
    if not (_NAME.fullmatch(record.cluster) and _NAME.fullmatch(record.node)):
        raise RecordError("its cluster or node has no usable name")


def retired_name(record: NodeRecord) -> str:
    """A live record's name in the inbox, where it must never replace the final one."""
    return inbox_name(record).removesuffix(".json") + "+live.json"


def archive_path(cluster: str, job_id: str, base_id: int, start: int | None) -> str:
    return f"{archive_folder(cluster, base_id)}/{job_id}-{start}.json"


def archive_folder(cluster: str, base_id: int) -> str:
    return f"{ARCHIVE}/{cluster}/{base_id // _JOBS_PER_FOLDER}"


def voids_path(uid: int | None) -> str:
    """The file of one user's voids or, for None, of the nodes', which are everyone's business."""
    return NODE_VOIDS if uid is None else f"{VOIDS}/{uid}.json"
