"""`python -m tests.rigs.lab` opens a shell in a fresh lab; `-- COMMAND` runs that as root."""

import argparse
import os
import signal
import subprocess
import sys

from tests.rigs.lab import MAIL_SETTINGS, Lab, Site
from tests.rigs.lab.cluster import why_no_lab

HINT = """\
You are alice, on the login host of a real Slurm whose GPUs are simulated. Try:

    gpueff gpus
    sbatch --wait --gres=gpu:a100:1 --wrap 'gpu-load --util 10 --mem-mib 4096 --seconds 20'
    cat slurm-*.out
    gpueff slurm-*.out
    sacct -X -P -o JobID,AdminComment

Here even short jobs get advice. `exit` ends the lab and removes all of it.
"""


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.rigs.lab", description=__doc__)
    parser.add_argument("command", nargs="*")
    command = parser.parse_args().command
    if reason := why_no_lab():
        sys.exit(f"The Slurm lab cannot run: {reason}")
    settings = {"advice": {"min_elapsed_s": 5}, "mail": MAIL_SETTINGS}
    with Lab(Site(settings=settings)) as lab:
        env = {"TERM": os.environ.get("TERM")}
        if command:
            return subprocess.call(lab.argv(command, host="admin", env=env))
        print(HINT)
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is meant for the shell.
        # script gives the shell a terminal of its own, without which it has no job control.
        shell = ["script", "--quiet", "--command", "bash --norc", "/dev/null"]
        return subprocess.call(lab.argv(shell, "alice", env={**env, "PS1": r"\u@\h:\w\$ "}))


if __name__ == "__main__":
    sys.exit(main())
