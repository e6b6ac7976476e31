"""The recorder's process: `-m slurm_hooks.node.recorder CONFIG LOCAL_DIR NODE JOB`."""

import signal
import sys

from slurm_hooks.gpu.bindings import load_bindings_lightly
from slurm_hooks.log import log
from slurm_hooks.node.finish import STOP_SIGNALS
from slurm_hooks.node.local import NodeDirectory


def main() -> None:
    config, local_dir, node_name, job_id = sys.argv[1:]
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    node = NodeDirectory(local_dir, node_name)
    node.log_to_file()
    try:
        load_bindings_lightly()
        from slurm_hooks.node.job_recorder import record_job

        record_job(config, node, int(job_id))
    except FileNotFoundError:
        return  # The job ended before its recorder was up.
    except Exception as error:
        log("error", "recorder failed", job=job_id, error=repr(error))


if __name__ == "__main__":
    main()
