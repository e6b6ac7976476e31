"""Recognises GPUs by their names, with the catalog's figures."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import tomli

from gpueff.inventory.hardware import Hardware
from gpueff.inventory.tokens import SIZE_UNITS, Tokens, tokenize

Card = dict[str, Any]  # An entry of catalog.toml, which explains the keys.

# A plain "h100" is taken for the 80 GB card, but a plain "a100" may be twice as large as guessed.
_SIMILAR_SIZE = 1.25
_GPU_WORDS = frozenset({"gpu", "gpus", "vram", "nvidia", "tesla", "geforce", "quadro", "mig"})
_BOARD_WORDS = frozenset({"nvlink", "nvl", "sxm", "pcie", "hbm", "dgx", "hgx", "cc", "sm"})
_NOT_MIG = frozenset({"no", "non", "not", "off", "disabled", "capable"})  # As in nomig.
_VENDOR_WORDS = re.compile(r"\b(?:NVIDIA|Tesla|GeForce)\s+|\s+MIG\s.*")


@functools.cache
def _catalog() -> dict[str, Any]:
    with open(os.path.join(os.path.dirname(__file__), "catalog.toml"), "rb") as stream:
        catalog = tomli.load(stream)
    catalog["by_name"] = {}
    for card in catalog["cards"]:
        for name in card["names"]:
            catalog["by_name"].setdefault(name, []).append(card)
    return catalog


@functools.lru_cache(maxsize=4096)
def _tokens(text: str) -> Tokens:
    return tokenize(text, _catalog()["by_name"])


def recognise(name: str | None, features: Sequence[str] = ()) -> Hardware:
    """What a GRES type is. Node features fill in only what its name leaves open."""
    own = _tokens(name or "")
    hints = [_tokens(feature) for feature in features]
    cards = _cards_of(own.models or {model for hint in hints for model in hint.models})
    profile = own.profile or (None if name else _only(hint.profile for hint in hints))
    if profile:
        candidates = cards or _catalog()["cards"]
        profile = _nvidia_profile(profile, candidates)
        cards = [card for card in candidates if profile in _profiles(card)] or cards
    for said in ([own], hints):
        cards = _narrowed(cards, said)
    if profile:
        return _merged([_slice(card, profile) for card in cards] or [_slice({}, profile)])
    hardware = _merged([_whole(card) for card in cards] or [Hardware()])
    if any(map(_says_mig, [own] if name else hints)) or _is_part(own, cards):
        return _unnamed_slice(hardware, cards, _only(own.sizes_gb))
    # A bare size among the features, such as 512gb, may well be the node's RAM.
    about_gpu = [hint for hint in hints if hint.models or hint.words & _GPU_WORDS]
    bare = [hint for hint in hints if not cards and hint.words <= {"gb", "gib"}]
    size_gb = _only(own.sizes_gb) or _only_size(about_gpu) or _only_size(bare, below_gb=100)
    if size_gb and not any(size_gb in _sizes_gb(card) for card in cards):
        # Beside a known model, a number without a unit is more likely a count or a rack.
        stated = not cards or any(each.words & SIZE_UNITS for each in (own, *about_gpu))
        if stated:
            return replace(hardware, mem_mib=size_gb * 1024, mem_source="nominal")
    return hardware


@functools.lru_cache(maxsize=1024)
def recognise_device(name: str | None, mem_total_mib: int | None = None) -> Hardware:
    """What a device is that NVML calls `name`. Its measured memory picks the variant, and wins."""
    sized = [
        f"{card['size_gb']}gb"
        for card in _cards_of(_tokens(name or "").models)
        if mem_total_mib and abs(mem_total_mib / _mem_mib(card) - 1) < 0.1
    ]
    exact = (_whole(card) for card in _catalog()["cards"] if name and card.get("nvml_name") == name)
    hardware = next(exact, None) or recognise(name, () if _tokens(name or "").profile else sized)
    if name and not _tokens(name).models:
        plain = _VENDOR_WORDS.sub("", name)
        hardware = replace(hardware, model=plain, card=plain)
    if mem_total_mib:
        return replace(hardware, mem_mib=mem_total_mib, mem_source="recorder")
    return hardware


def short_label(name: str | None, mem_total_mib: int | None = None) -> str:
    """A device's label: "A100 80GB" for "NVIDIA A100-SXM4-80GB", and "GPU" for no name."""
    return recognise_device(name, mem_total_mib).label


def describes_gpu(feature: str) -> bool:
    said = _tokens(feature)
    bare_size = said.sizes_gb and said.words <= SIZE_UNITS and max(said.sizes_gb) < 100
    words = said.words & (_GPU_WORDS | _BOARD_WORDS | _catalog()["generations"].keys())
    return bool(said.models or said.profile or bare_size or words)


@functools.lru_cache(maxsize=256)
def slices_of(hardware: Hardware) -> tuple[Hardware, ...]:
    """Every MIG profile that this GPU's card can be split into."""
    cards = _labelled(hardware.card)
    cards = _keep(cards, lambda card: card.get("bandwidth_gb_s") == hardware.bandwidth_gb_s)
    return tuple(_slice(cards[0], profile) for profile in _profiles(cards[0])) if cards else ()


def slice_of(card_label: str, profile: str) -> Hardware:
    """That slice of the catalog's card with this label, such as "A100 80GB"."""
    return _merged([_slice(card, profile) for card in _labelled(card_label) or [{}]])


def slices_per_card(part: Hardware) -> int:
    """How many such slices a card holds. Memory can run out first: seven 1g.10gb, four 1g.20gb."""
    card_mib = min(map(_mem_mib, _labelled(part.card)), default=part.mem_mib or 1)
    return max(1, min(int(1 / part.card_share + 0.01), card_mib // (part.mem_mib or 1)))


@functools.cache
def common_cards() -> tuple[Hardware, ...]:
    return tuple(_whole(card) for card in _catalog()["cards"] if card.get("common"))


def _labelled(label: str | None) -> list[Card]:
    return [card for card in _catalog()["cards"] if _whole(card).card == label]


def _nvidia_profile(profile: str, cards: list[Card]) -> str:
    """NVIDIA's name for a profile. AutoDetect has gone by usable memory: 3g.39gb for 3g.40gb."""
    known = {name: mib for card in cards for name, (mib, _) in _profiles(card).items()}
    units, size_gb = _parts(profile)
    alike = (name for name in known if _parts(name)[0] == units)
    near = _only(name for name in alike if abs(known[name] / 1024 - size_gb) < 1)
    return profile if profile in known else near or profile


def _parts(profile: str) -> tuple[int, int]:
    units, size_gb = profile.removesuffix("gb").split("g.")
    return int(units), int(size_gb)


def _says_mig(said: Tokens) -> bool:
    return "mig" in said.words and not said.words & _NOT_MIG


def _is_part(own: Tokens, cards: list[Card]) -> bool:
    """Whether a name, such as a100_20gb, is smaller than any whole card of a model with MIG."""
    size_gb = _only(own.sizes_gb)
    if not (size_gb and cards and own.words & SIZE_UNITS):
        return False
    variants = _catalog()["by_name"][cards[0]["names"][0]]
    return "mig" in cards[0] and all(size_gb < 0.8 * card["size_gb"] for card in variants)


def _unnamed_slice(whole: Hardware, cards: list[Card], size_gb: int | None) -> Hardware:
    """A slice whose name has no profile: the least of those of its size, or else unknown."""
    sized = [
        _slice(card, profile)
        for card in cards
        for profile in _profiles(card)
        if _parts(profile)[1] == size_gb and _parts(profile)[0] < 7
    ]
    size = f" {size_gb}GB" if sized else ""
    label = f"{whole.model}{size} slice" if whole.model else None
    unknown = Hardware(whole.model, compute_capability=whole.compute_capability, cpu=whole.cpu)
    part = _merged(sized) if sized else unknown
    return replace(part, profile=None, card=label, is_unnamed_slice=True)


def _cards_of(names: Iterable[str]) -> list[Card]:
    """The variants of the one model that is named; none if several are."""
    found: list[list[Card]] = [_catalog()["by_name"][name] for name in names]
    return found[0] if len({cards[0]["model"] for cards in found}) == 1 else []


def _narrowed(cards: list[Card], said: Sequence[Tokens]) -> list[Card]:
    sizes = {size for each in said for size in each.sizes_gb}
    words = {word for each in said for word in each.words}
    capabilities = [cc for word in words for cc in _catalog()["generations"].get(word, ())]
    cards = _keep(cards, lambda card: card.get("cc") in capabilities)
    cards = _keep(cards, lambda card: bool(sizes & _sizes_gb(card)))
    # The A800 40GB is one entry for both boards, so a board's name must not rule it out.
    return _keep(cards, lambda card: not _other_board(card, cards, words))


def _other_board(card: Card, cards: list[Card], words: set[str]) -> bool:
    named = [other for other in cards if words.intersection(other.get("variant", ()))]
    if not named or card in named:
        return False
    return "variant" in card or any(other.get("size_gb") == card.get("size_gb") for other in named)


def _keep(cards: list[Card], test: Callable[[Card], bool]) -> list[Card]:
    """The cards that pass, or all of them: a hint that rules out every card is wrong."""
    return list(filter(test, cards)) or cards


def _sizes_gb(card: Card) -> set[int]:
    return {card.get("size_gb", 0), round(card.get("mem_mib", 0) / 1024), *card.get("other_gb", ())}


def _mem_mib(card: Card) -> int:
    return int(card.get("mem_mib") or card.get("size_gb", 1) * 1024)


def _profiles(card: Card) -> dict[str, list[int]]:
    return dict(_catalog()["mig"][card["mig"]]["profiles"]) if "mig" in card else {}


def _whole(card: Card) -> Hardware:
    siblings = _catalog()["by_name"][card["names"][0]]
    several_sizes = len({sibling.get("size_gb") for sibling in siblings}) > 1
    return Hardware(
        model=card["model"],
        card=f"{card['model']} {card['size_gb']}GB" if several_sizes else card["model"],
        mem_mib=_mem_mib(card) if "size_gb" in card else None,
        mem_source="catalog" if "mem_mib" in card else "nominal" if "size_gb" in card else None,
        compute_capability=card.get("cc"),
        fp32_tflops=card.get("fp32_tflops"),
        bandwidth_gb_s=card.get("bandwidth_gb_s"),
        tensor_tflops=card.get("tensor_tflops"),
        power_limit_w=card.get("power_limit_w"),
        idle_w=card.get("idle_w"),
        fast_fp64=card.get("fast_fp64", False),
        cpu=card.get("cpu"),
    )


def _slice(card: Card, profile: str) -> Hardware:
    whole = replace(_whole(card), power_limit_w=None, idle_w=None) if card else Hardware()
    family = _catalog()["mig"].get(card.get("mig"), {})
    units, size_gb = _parts(profile)
    part = replace(whole, profile=profile, card_share=min(1.0, units / family.get("units", 7)))
    if profile not in _profiles(card):
        unknown = replace(part, fp32_tflops=None, tensor_tflops=None, bandwidth_gb_s=None)
        return replace(unknown, mem_mib=size_gb * 1024, mem_source="nominal")
    mem_mib, sms = _profiles(card)[profile]
    share = sms / family["sms"]
    return replace(
        part,
        mem_mib=mem_mib,
        fp32_tflops=round(card["fp32_tflops"] * share, 3),
        tensor_tflops=whole.tensor_tflops and round(whole.tensor_tflops * share, 2),
        bandwidth_gb_s=round(card["bandwidth_gb_s"] * share, 1),
    )


def _merged(candidates: list[Hardware]) -> Hardware:
    """What holds whichever of them it is: the least of every figure."""
    if len(candidates) == 1:
        return candidates[0]

    def least(figure: str) -> Any:
        values = [getattr(each, figure) for each in candidates]
        return None if None in values else min(values)

    model = _only(each.model for each in candidates)
    smallest = min(candidates, key=lambda each: each.mem_mib or 0)
    similar = all(
        (each.mem_mib or 0) <= _SIMILAR_SIZE * (smallest.mem_mib or 0) for each in candidates
    )
    return replace(
        smallest,
        model=model,
        card=_only(each.card for each in candidates) or model,
        mem_mib=smallest.mem_mib if similar else None,
        mem_source=smallest.mem_source if similar else None,
        compute_capability=least("compute_capability"),
        fp32_tflops=least("fp32_tflops"),
        bandwidth_gb_s=least("bandwidth_gb_s"),
        tensor_tflops=least("tensor_tflops"),
        power_limit_w=least("power_limit_w"),
        idle_w=least("idle_w"),
        fast_fp64=least("fast_fp64"),
    )


def _only(values: Iterable[Any]) -> Any:
    distinct = set(values) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def _only_size(said: Iterable[Tokens], below_gb: int = 1000) -> int | None:
    size_gb: int | None = _only(size for each in said for size in each.sizes_gb if size < below_gb)
    return size_gb
