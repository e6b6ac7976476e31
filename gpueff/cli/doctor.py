"""`gpueff doctor`."""

import argparse
import os
from collections import Counter
from collections.abc import Iterator

from gpueff.admin.doctor.checkup import examine, find_host, try_job
from gpueff.admin.doctor.diagnosis import Diagnosis, as_text, fault, sentence, tally
from gpueff.base.errors import UsageError
from gpueff.base.text import printable
from gpueff.cli.config import unknown_note
from gpueff.settings.load import SYSTEM_CONFIG, ConfigError, find_config, load_settings

_MAX_WAIT_S = 86400


def _seconds(text: str) -> float:
    try:
        if 1 <= float(text) <= _MAX_WAIT_S:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be between 1 and {_MAX_WAIT_S} seconds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Run it as root, on each kind of host. It changes nothing, gives each fault's cure, and "
        "exits with 1 if there is a fault."
    )
    parser.add_argument(
        "--submit",
        action="store_true",
        help="also run a GPU job of a few seconds, and follow it from Prolog to comment",
    )
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=30,
        metavar="SECONDS",
        help="how long to wait for NVML, a mount or a daemon (default: 30)",
    )
    parser.add_argument(
        "--queue-timeout",
        type=_seconds,
        default=300,
        metavar="SECONDS",
        help="how long the job of --submit may wait in the queue (default: 300)",
    )
    parser.add_argument(
        "sbatch_options",
        nargs="*",
        metavar="SBATCH_OPTION",
        help="for the job of --submit, after --, as in `--submit -- -p gpu`",
    )


def run(args: argparse.Namespace) -> int:
    if args.sbatch_options and not (args.submit and args.sbatch_options[0].startswith("-")):
        raise UsageError("doctor takes only sbatch's options, as in `--submit -- -p gpu`")
    levels: Counter[str] = Counter()
    for diagnosis in _diagnoses(args):
        print(as_text(diagnosis), flush=True)
        levels[diagnosis.level] += 1
    print(f"\n{tally(levels['FAULT'], levels['warning'])}")
    return 1 if levels["FAULT"] else 0


def _diagnoses(args: argparse.Namespace) -> Iterator[Diagnosis]:
    config = find_config(args.config) or SYSTEM_CONFIG
    try:
        settings = load_settings(config)
    except ConfigError as error:
        if os.path.lexists(config):
            yield fault(sentence(error), "Mend it: until then no job is measured.")
        else:
            cure = "Name it with --config or GPUEFF_CONFIG or, if there is none yet:"
            yield fault(sentence(error), cure, "gpueff setup")
        return
    if problem := unknown_note(settings):
        yield fault(sentence(problem), "Mend it: until then `gpueff JOBID` and `notify` fail.")
        return
    host = find_host(settings, args.timeout)
    host.tries_job = args.submit
    facts = {
        "Host:": f"{os.uname().nodename} ({host.role})",
        "Slurm:": host.slurm_conf.release.name if host.slurm_conf.release else "not found",
        "Config:": host.config,
    }
    print(*(f"{label:<9}{printable(text)}" for label, text in facts.items()), "", sep="\n")
    yield from examine(host, args.timeout)
    if args.submit:
        yield from try_job(host, args.sbatch_options, args.queue_timeout, args.timeout)
