"""DVR-Scan's flags: those that `unstill scan` accepts as aliases, and advice for those that it does not."""

from collections.abc import Sequence

from cyclopts import Parameter, Token

ALIASES = {
    "input": "-i",
    "output": "-d",
    "min_length": "-l",
    "max_length": "-Y",
    "zone": "-R",
    "add_region": "-a",
    "before": "-tb",
    "after": "-tp",
    "boxes": "-bb",
    "no_clips": "-so",
    "start": "-st",
    "end": "-et",
    "duration": "-dt",
}
_ADVICE = {
    ("-t", "--threshold", "-k", "--kernel-size"): "give the smallest object in pixels with --min-area",
    ("-b", "--bg-subtractor"): "use --model",
    ("-fs", "--frame-skip"): "give the frames a second to analyse with --rate",
    ("-df", "--downscale-factor"): "the size follows --min-area",
    ("-m", "--output-mode"): "-o DIR writes clips by copying, with their sound",
}


def create_alias(option: str, *other_aliases: str) -> Parameter:
    return Parameter(alias=[*other_aliases, ALIASES[option]])


def get_advice(flag: str) -> str | None:
    """Return what to use in place of an unsupported DVR-Scan flag."""
    return next((advice for flags, advice in _ADVICE.items() if flag in flags), None)


def parse_regions(_type: object, tokens: Sequence[Token]) -> list[str]:
    """Return one polygon for each use of ``-a X Y X Y ...``."""
    polygons: list[str] = []
    for token in tokens:
        polygons += [token.value] if token.index == 0 else [f"{polygons.pop()} {token.value}"]
    return polygons
