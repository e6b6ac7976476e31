"""The recorder's process: `gpueff.hook recorder CONFIG LOCAL_DIR NODE JOB`."""

import json
import os
import signal

from gpueff.base.child import in_child
from gpueff.base.errors import GpueffError
from gpueff.base.files import try_lock, write_atomically
from gpueff.base.log import failure_facts, log_lightly
from gpueff.base.validation import build
from gpueff.model.codec import encode
from gpueff.model.record import NodeRecord, is_unsupported
from gpueff.slurm_hooks.devices import selection
from gpueff.slurm_hooks.devices.bindings import check_bindings
from gpueff.slurm_hooks.lifecycle import finish
from gpueff.slurm_hooks.recorder.plan import Launch, make_plan
from gpueff.spool.local import CHECKPOINT, RECORDER_LOCK, START, NodeDirectory


def _record_job(config: str, node: NodeDirectory, job_id_raw: int) -> None:
    os.chdir(node.job(job_id_raw))
    with open(RECORDER_LOCK, "r+b", buffering=0) as lock:
        if not try_lock(lock.fileno(), wait_s=1):
            return
        lock.write(b"%15d\n" % os.getpid())
        # An Epilog that came first has renamed this file.
        with open(START, encoding="utf-8") as stream:
            facts = json.load(stream)
        record, launch = build(NodeRecord, facts), build(Launch, facts)
        try:
            # The parsers and a large slurm.conf would stay in memory for the whole job.
            plan = in_child(lambda: make_plan(config, node, record, launch))
        except GpueffError as error:
            _give_up(node, record, "gpueff's configuration is broken on the node", error)
            return
        if plan is None:
            finish.discard(node, job_id_raw)
            return
        try:
            plan.wanted = selection.measurable(plan.wanted, plan.gres)
            check_bindings()
        except GpueffError as error:
            _give_up(node, record, str(error), error)
            return
        # Only now, since it fails without the bindings.
        from gpueff.slurm_hooks.recorder.job_recorder import Recorder

        recorder = Recorder(plan, node, record, launch)
        recorder.run()
    recorder.close()


def _give_up(node: NodeDirectory, record: NodeRecord, problem: str, error: GpueffError) -> None:
    """Leaves the reason for the Epilog and for the job's summary."""
    record.problem = problem
    level = "info" if is_unsupported(problem) else "error"
    log_lightly(level, "job not measured", job=record.job_id_raw, reason=str(error))
    content, snapshot = encode(record), node.snapshot_path(record.job_id_raw)
    write_atomically(CHECKPOINT, content)
    write_atomically(snapshot, content, 0o400, reader_uid=record.uid, give_away=True)


def main(arguments: list[str]) -> None:
    config, local_dir, node_name, job_id = arguments
    signal.pthread_sigmask(signal.SIG_BLOCK, finish.STOP_SIGNALS)
    node = NodeDirectory(local_dir, node_name)
    node.log_to_file()
    try:
        _record_job(config, node, int(job_id))
    except FileNotFoundError:
        return  # The job ended before its recorder was up.
    except Exception as error:
        log_lightly("error", "recorder failed", job=job_id, **failure_facts(error))
