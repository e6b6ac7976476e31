#!/bin/sh
# Written by `gpueff setup`, and written anew each time it runs: edit gpueff.toml instead.
# Nothing of gpueff's may fail or delay a hook, because Slurm would drain the node.
gpueff_config=@CONFIG@
gpueff_python=@PYTHON@
gpueff_local_dir=@LOCAL_DIR@
gpueff_off_file=@OFF_FILE@
gpueff_deadline_s=@DEADLINE_S@
gpueff_chained=@CHAINED@
gpueff_whole_node_partitions=@WHOLE_NODE_PARTITIONS@

# The SPANK plugin runs in addition to slurm.conf's hooks, and the site's program is among those.
[ "${1:-}" != --spank ] || gpueff_chained=

# Python is not looked for: it may lie on a mount that hangs, so only `timeout` goes near it.
is_on() {
    [ ! -e "$gpueff_off_file" ]
}

is_recorded() {
    [ -n "${SLURM_JOB_ID:-}" ] && [ -d "$gpueff_local_dir/${SLURMD_NODENAME:-}/jobs/$SLURM_JOB_ID" ]
}

# python_within SECONDS ROLE ARGUMENT...
# timeout kills itself too, so it never waits for a process that cannot die.
python_within() {
    gpueff_limit_s=$1
    shift
    PATH=/usr/bin:/bin timeout -s KILL "$gpueff_limit_s" "$gpueff_python" -I -m gpueff.hook "$@" \
        </dev/null
}

# Slurm reads a hook's output to its end, so Python must not hold it open.
node_hook() {
    python_within "$gpueff_deadline_s" "$1" \
        "$gpueff_config" "$gpueff_local_dir" "$gpueff_deadline_s" || note_failure "$1" "$?"
} >/dev/null 2>&1

# Leaves one line for `gpueff doctor`, in place of the last. A disk that hangs gets no longer than
# what is left of the deadline.
note_failure() {
    case $2 in
    126 | 127) gpueff_cause="cannot start $gpueff_python" ;;
    137) gpueff_cause="was killed, or took over $gpueff_deadline_s s" ;;
    *) gpueff_cause="cannot load gpueff with $gpueff_python (status $2)" ;;
    esac
    # shellcheck disable=SC2016  # The inner shell expands them.
    PATH=/usr/bin:/bin timeout -s KILL 0.3 sh -c 'umask 022; printf "%s\n" "$1" >"$0"' \
        "$gpueff_local_dir/hook-failure" "the $1 of job ${SLURM_JOB_ID:-} $gpueff_cause"
}

run_chained() {
    [ -z "$gpueff_chained" ] || run_matches "$@"
}

# As Slurm runs a pattern: from the last name to the first, and up to the first failure.
run_matches() (
    IFS='
'
    gpueff_programs=
    for gpueff_program in $gpueff_chained; do
        gpueff_programs=$gpueff_program$IFS$gpueff_programs
    done
    set -f
    for gpueff_program in $gpueff_programs; do
        "$gpueff_program" "$@" || exit
    done
)
