# SLURM_STEP_ID is the last resort: sbatch can inherit it, and Slurm 26.05 sets it here too.
is_batch_step() {
    case $(PATH=/usr/bin:/bin tr -d '\0' <"/proc/$PPID/cmdline"; PATH=/usr/bin:/bin cat /proc/self/cgroup) in
    *"$SLURM_JOB_ID.batch]"* | */step_batch*) ;;
    *slurmstepd:* | */step_*) return 1 ;;
    *) [ -z "${SLURM_STEP_ID:-}" ] ;;
    esac
} 2>/dev/null

# The environment is the user's. What a broken Python says stays out of the job's output, and
# `cat` stands between, so that one that survives the kill cannot keep the job waiting.
summary() (
    unset LD_PRELOAD LD_LIBRARY_PATH
    {
        python_within "$gpueff_deadline_s" summary --config "$gpueff_config" \
            --local-dir "$gpueff_local_dir" "$@" 2>&1 && echo "$gpueff_done"
    } | PATH=/usr/bin:/bin timeout -s KILL "$gpueff_deadline_s" cat
) 2>/dev/null

# The SPANK plugin has chosen the step, and gives the summary's options after `--spank`.
is_summary_due() {
    [ "${GPUEFF_QUIET:-0}" = 0 ] && { [ "${1:-}" = --spank ] || is_batch_step; }
}

run_chained "$@"
gpueff_status=$?
if is_on && is_recorded && is_summary_due "$@"; then
    gpueff_done=end-of-summary
    if [ "${1:-}" = --spank ]; then
        shift
    else
        set -- --output "$(PATH=/usr/bin:/bin readlink "/proc/$$/fd/2" 2>/dev/null)"
    fi
    gpueff_text=$(summary "$@")
    case $gpueff_text in *"$gpueff_done") printf %s "${gpueff_text%"$gpueff_done"}" >&2 ;; esac
fi
exit "$gpueff_status"
