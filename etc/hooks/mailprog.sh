if [ -z "$gpueff_chained" ]; then
    gpueff_chained=/bin/mail
    [ -x "$gpueff_chained" ] || gpueff_chained=/usr/bin/mail
fi

# Slurm kills this after 120 s. Whatever becomes of the report, the mail goes out.
case ${SLURM_JOB_MAIL_TYPE:-} in
Ended | Failed | 'Reached time limit')
    if is_on && gpueff_text=$(python_within 100 mailprog \
        --config "$gpueff_config" -- "$@" 2>/dev/null) && [ -n "$gpueff_text" ]; then
        # For a chained program that writes its own body, and so ignores its input.
        export GPUEFF_REPORT="$gpueff_text"
        printf '%s\n' "$gpueff_text" | run_chained "$@"
        exit
    fi
    ;;
esac
run_chained "$@"
