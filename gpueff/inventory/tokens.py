"""Splits a GRES type, a node feature or an NVML name into what it says about a GPU."""

import re
from collections.abc import Collection
from typing import NamedTuple

SIZE_UNITS = frozenset({"g", "gb", "gib"})

_PROFILE = re.compile(r"(?<!\d)(\d)g[._-]?(\d{1,3})gb?(?![a-z\d])")
_PIECE = re.compile(r"[a-z]+|\d+")
# Words that sites run together with a model, as in teslav100, a100sxm4 and h100mig.
_AFFIXES = "nvidia|tesla|geforce|quadro|gpus?|vram|pcie|sxm|hbm|nvl(?:ink)?|mig"
_AFFIX = re.compile(f"({_AFFIXES})")
_LONGEST_MODEL = 5  # In pieces.


class Tokens(NamedTuple):
    models: frozenset[str]  # As the catalog spells them.
    sizes_gb: frozenset[int]
    profile: str | None
    words: frozenset[str]


def tokenize(text: str, model_names: Collection[str]) -> Tokens:
    text = text.lower()
    slice_name = _PROFILE.search(text)
    text = _AFFIX.sub(r" \1 ", _PROFILE.sub(" ", text))
    pieces = list(_PIECE.finditer(text))
    models, sizes, words = set(), set(), set()
    position = 0
    while position < len(pieces):
        piece = pieces[position][0]
        if length := _model_length(pieces, position, model_names):
            models.add("".join(each[0] for each in pieces[position : position + length]))
        elif _is_size(pieces, position, after_model=bool(models)):
            sizes.add(int(piece))
        else:
            words.add(piece)
        position += length or 1
    profile = f"{slice_name[1]}g.{slice_name[2]}gb" if slice_name else None
    return Tokens(frozenset(models), frozenset(sizes), profile, frozenset(words))


def _model_length(pieces: list[re.Match[str]], start: int, names: Collection[str]) -> int:
    """Whole pieces only, the longest match first: A10 is not in A100, nor H200 in GH200."""
    if start and pieces[start - 1].end() == pieces[start].start() and pieces[start][0].isdigit():
        return 0
    for end in range(min(len(pieces), start + _LONGEST_MODEL), start, -1):
        if "".join(piece[0] for piece in pieces[start:end]) in names:
            return end - start
    return 0


def _is_size(pieces: list[re.Match[str]], position: int, after_model: bool) -> bool:
    piece = pieces[position][0]
    if not piece.isdigit() or len(piece) > 3:
        return False
    if position + 1 < len(pieces) and pieces[position + 1][0] in SIZE_UNITS:
        return True
    # Without a unit, as in a100_80 and vram40. Small numbers are versions, as in sxm4.
    return int(piece) >= 10 and (
        after_model or (position > 0 and pieces[position - 1][0] == "vram")
    )
