# Ours comes first, so that NVML is released before the site's Epilog resets a GPU.
is_on && is_recorded && node_hook epilog
run_chained "$@"
