"""All of gpueff's parsers as one, the way that the generators of help expect them."""

import argparse

import shtab

from gpueff.cli.main import COMMANDS, parser_for

_COMPLETIONS = {"FILE": shtab.FILE, "DIR": shtab.DIRECTORY}


def whole_parser(for_manual: bool = False) -> argparse.ArgumentParser:
    top = parser_for(None)
    top.usage = top.epilog = None  # They tell of the commands.
    if not for_manual:  # A shell would offer no command in a job id's place.
        top._actions[:] = [action for action in top._actions if action.option_strings]
    commands = top.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
        commands.choices[name] = parser_for(name)
        if for_manual:
            commands.choices[name].description = None  # It repeats the summary.
    for parser in (top, *commands.choices.values()):
        for action in parser._actions:
            if completion := _COMPLETIONS.get(str(action.metavar)):
                action.complete = completion  # type: ignore[attr-defined]
    return top
