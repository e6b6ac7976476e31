has_gpus() {
    [ -n "${SLURM_JOB_GPUS:-}" ] && return
    case ${CUDA_VISIBLE_DEVICES:-} in [0-9]* | GPU-* | MIG-*) return ;; esac
    # Only a glance at the setting, so that a CPU job starts no Python; the recorder reads it well.
    case $(PATH=/usr/bin:/bin sed -n '/^[^#]*whole.node.partitions/I{:a;/]/!{N;ba};p}' \
        "$gpueff_config" 2>/dev/null) in
    *[\"\']"${SLURM_JOB_PARTITION:-}"[\"\']*) ;;
    *) return 1 ;;
    esac
}

# The site's Prolog comes first: it may reset a GPU, which an open NVML client would block.
run_chained "$@" || exit
is_on && has_gpus && node_hook prolog
exit 0
