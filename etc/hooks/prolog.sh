has_gpus() {
    [ -n "${SLURM_JOB_GPUS:-}" ] && return
    case ${CUDA_VISIBLE_DEVICES:-} in [0-9]* | GPU-* | MIG-*) return 0 ;; esac
    is_whole_node
}

is_whole_node() {
    [ -n "${SLURM_JOB_PARTITION:-}" ] || return
    case ,$gpueff_whole_node_partitions, in *,"$SLURM_JOB_PARTITION",*) return 0 ;; esac
    # Until setup runs again, any partition that an edited file names may be one. Python decides.
    [ "$gpueff_config" -nt "$0" ] &&
        PATH=/usr/bin:/bin grep -qsi '^[^#]*whole.node.partitions' "$gpueff_config" &&
        PATH=/usr/bin:/bin grep -qsF -e "\"$SLURM_JOB_PARTITION\"" -e "'$SLURM_JOB_PARTITION'" \
            "$gpueff_config"
}

# The site's Prolog comes first: it may reset a GPU, which an open NVML client would block.
run_chained "$@" || exit
is_on && has_gpus && node_hook prolog
exit 0
