"""Splits a report's sentence into plain text, commands and a link, for a page to mark up."""

import re
from typing import NamedTuple

_COMMAND = re.compile(r"`([^`]+)`|(?<=^Side by side: )(gpueff .*)")


class Piece(NamedTuple):
    text: str
    is_code: bool = False
    is_link: bool = False


def pieces(text: str, link: str = "", command: str = "") -> list[Piece]:
    """The text in order. Only `link` becomes a link, so a job's name never does."""
    if link.startswith(("https://", "http://")) and link in text:
        before, _, after = text.partition(link)
        return [*pieces(before), Piece(link, is_link=True), *pieces(after)]
    if command and f"`{command}`" in text:  # A script's name may hold a backtick itself.
        before, _, after = text.partition(f"`{command}`")
        return [*pieces(before), Piece(command, is_code=True), *pieces(after)]
    found, end = [], 0
    for match in _COMMAND.finditer(text):
        found += [Piece(text[end : match.start()]), Piece(match[1] or match[2], is_code=True)]
        end = match.end()
    return [*found, Piece(text[end:])]
