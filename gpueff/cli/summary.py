"""The TaskEpilog's entry: ends a job's own output with its summary."""

import contextlib
import os
import sys
import time
from itertools import pairwise

from gpueff.base.layout import for_stream
from gpueff.reports.job.summary import summary
from gpueff.settings.load import load_settings
from gpueff.slurm.job_environment import number


def main(words: list[str]) -> None:
    """Prints it for the stub's --config, --local-dir, --output, --status and --interactive."""
    with contextlib.suppress(Exception):  # No fault of ours may show in a job's output.
        options = dict(pairwise(words))  # Not argparse: a stub may be of another release.
        settings = load_settings(options.get("--config"))
        local_dir = options.get("--local-dir") or settings.paths.local_dir
        interactive, now = "--interactive" in words, time.time()
        output, status = options.get("--output", ""), number(options, "--status")
        if text := summary(settings, local_dir, os.environ, interactive, now, output, status):
            # One unbuffered write: other tasks may share the file, and nothing is left to flush.
            os.write(2, f"\n{for_stream(text, sys.stderr)}\n".encode())
