#!/bin/sh
# Written by `gpueff setup`, and written anew each time it runs: edit gpueff.toml instead.
# Nothing of gpueff's may fail or delay a hook, because Slurm would drain the node.
gpueff_config=@CONFIG@
gpueff_python=@PYTHON@
gpueff_local_dir=@LOCAL_DIR@
gpueff_off_file=@OFF_FILE@
gpueff_deadline_s=@DEADLINE_S@
gpueff_chained=@CHAINED@

is_on() {
    [ -x "$gpueff_python" ] && [ ! -e "$gpueff_off_file" ]
}

is_recorded() {
    [ -n "${SLURM_JOB_ID:-}" ] && [ -d "$gpueff_local_dir/${SLURMD_NODENAME:-}/jobs/$SLURM_JOB_ID" ]
}

# python_within SECONDS MODULE ARGUMENT...
# timeout kills itself too, so it never waits for a process that cannot die.
python_within() {
    gpueff_limit_s=$1
    shift
    PATH=/usr/bin:/bin timeout -s KILL "$gpueff_limit_s" "$gpueff_python" -I -m "$@" </dev/null
}

# Slurm reads a hook's output to its end, so Python must not hold it open.
node_hook() {
    python_within "$gpueff_deadline_s" slurm_hooks.node.hook "$1" \
        "$gpueff_config" "$gpueff_local_dir" "$gpueff_deadline_s"
} >/dev/null 2>&1

run_chained() {
    [ -z "$gpueff_chained" ] || "$gpueff_chained" "$@"
}
