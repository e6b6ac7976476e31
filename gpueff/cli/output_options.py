"""The output options that every command on runs shares."""

import argparse

from gpueff.reports.formats.output import Output


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON, an entry per run")
    form.add_argument("--csv", action="store_true", help="print CSV, a row per run")
    form.add_argument(
        "--explain", action="store_true", help="also say how it was measured and judged"
    )
    parser.add_argument(
        "--plot", metavar="FILE", type=_plot_file, help="also draw the run, as .png, .svg or .pdf"
    )
    parser.add_argument("--html", metavar="FILE", help="also write the report as one web page")


def chosen_output(args: argparse.Namespace) -> Output:
    return Output(args.json, args.csv, args.explain, args.plot, args.html)


def _plot_file(path: str) -> str:
    from gpueff.reports.charts.plot import check_plot_name

    check_plot_name(path)  # Now, and not once `gpueff run` has waited hours for its command.
    return path
