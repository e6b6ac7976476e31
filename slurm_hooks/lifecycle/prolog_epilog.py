"""The Prolog and the Epilog. Their arguments are CONFIG LOCAL_DIR DEADLINE_S.

They read no configuration and touch neither NVML, the shared directory nor Slurm.
"""

import json
import os
import time

from gpueff.base.log import failure_facts, log
from gpueff.slurm_hooks.lifecycle.detach import start_recorder, start_shipper
from gpueff.slurm_hooks.lifecycle.finish import finish, is_recording
from gpueff.spool.local import RECORDER_LOCK, START, NodeDirectory

_WAIT_SHARE = 0.5  # Of the deadline, for the recorder's last poll.


def prolog(node: NodeDirectory, job_id_raw: int, config: str, wait_s: float) -> None:
    environ = os.environ
    restarts = environ.get("SLURM_JOB_RESTART_COUNT", "")
    node_list = environ.get("SLURM_JOB_NODELIST") or environ.get("SLURM_NODELIST", "")
    facts = {
        "format": 1,
        "cluster": environ.get("SLURM_CLUSTER_NAME", "").lower(),
        "job_id_raw": job_id_raw,
        "node": node.node,
        "uid": int(environ["SLURM_JOB_UID"]),
        "user": environ.get("SLURM_JOB_USER"),
        "partition": environ.get("SLURM_JOB_PARTITION"),
        "start": round(time.time(), 3),
        "problem": "the recorder did not start",
        "monotonic_start_s": time.monotonic(),
        "restarts": int(restarts) if restarts.isdecimal() else None,
        "sluid": environ.get("SLURM_JOB_SLUID", ""),
        "visible_devices": environ.get("CUDA_VISIBLE_DEVICES", ""),
        "job_gpus": environ.get("SLURM_JOB_GPUS", ""),
        "several_nodes": any(sign in node_list for sign in ",["),
    }
    node.create()
    directory = node.job(job_id_raw)
    if os.path.isdir(directory):
        if is_recording(node, job_id_raw) and _same_run(directory, facts):
            return  # Both slurm.conf and the SPANK plugin run this hook.
        finish(node, job_id_raw, wait_s)  # An earlier run whose Epilog never came.
    os.mkdir(directory, 0o700)
    with open(os.path.join(directory, START), "x", encoding="utf-8") as stream:
        json.dump(facts, stream)
    os.close(os.open(os.path.join(directory, RECORDER_LOCK), os.O_CREAT, 0o600))
    node.offer_mark(job_id_raw, int(environ["SLURM_JOB_UID"]))
    start_recorder(config, node, job_id_raw)


def _same_run(directory: str, facts: dict[str, object]) -> bool:
    try:
        with open(os.path.join(directory, START), encoding="utf-8") as stream:
            earlier = json.load(stream)
    except (OSError, ValueError):
        return False
    return all(earlier.get(key) == facts[key] for key in ("uid", "restarts", "job_gpus"))


def epilog(node: NodeDirectory, job_id_raw: int, config: str, wait_s: float) -> None:
    if finish(node, job_id_raw, wait_s):
        start_shipper(config, node)


def prolog_main(arguments: list[str]) -> None:
    _run("prolog", *arguments)


def epilog_main(arguments: list[str]) -> None:
    _run("epilog", *arguments)


def _run(name: str, config: str, local_dir: str, deadline_s: str) -> None:
    os.umask(0o022)
    node = NodeDirectory(local_dir, os.environ["SLURMD_NODENAME"])
    hook = {"prolog": prolog, "epilog": epilog}[name]
    try:
        hook(node, int(os.environ["SLURM_JOB_ID"]), config, float(deadline_s) * _WAIT_SHARE)
    except Exception as error:
        node.log_to_file()
        log("error", f"{name} failed", job=os.environ.get("SLURM_JOB_ID"), **failure_facts(error))
