"""The wall-clock time at which a recording began, from its name or its metadata."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from unstill.core.errors import UsageError

_EARLIEST_YEAR = 2000  # a clock that was never set says 1904 or 1970
_FIELD_PATTERNS = {
    "Y": r"\d{4}",
    "y": r"\d\d",
    "m": r"\d\d?",
    "b": r"[a-z]{3}",
    "d": r"\d\d?",
    "j": r"\d{3}",
    "H": r"\d\d?",
    "I": r"\d\d?",
    "p": r"[ap]m",
    "M": r"\d\d",
    "S": r"\d\d",
    "f": r"\d{1,6}",
    "z": r"z|[+-]\d\d:?\d\d",
    "s": r"\d{9,10}",
}
# Year first, as recorders write it. Other orders are ambiguous, and need a pattern.
_YEAR_FIRST = re.compile(
    r"(?<!\d)(?P<Y>(?:19|20)\d\d)[-_./]?(?P<m>\d\d)[-_./]?(?P<d>\d\d)(?:[-_./ T]{0,3}| at )"
    r"(?P<H>\d\d)[-_.:h]?(?P<M>\d\d)[-_.:m]?(?P<S>\d\d)(?:\d{3})?(?!\d)(?![ _]?[ap]m(?![a-z]))",
    re.IGNORECASE | re.ASCII,
)


class PathTimeParser:
    """Parses times in paths, by a pattern of `strftime` codes in which ``*`` is any text, or else year first.

    Examples
    --------
    >>> print(PathTimeParser().parse_path(Path("ch01_20240501T213000.mp4")))
    2024-05-01 21:30:00
    >>> print(PathTimeParser("%d.%m.%Y/*_%H-%M").parse_path(Path("yard/01.05.2024/cam2_21-30.avi")))
    2024-05-01 21:30:00
    """

    def __init__(self, pattern: str | None = None) -> None:
        self.pattern = pattern
        self._regex = _YEAR_FIRST if pattern is None else _compile_pattern(pattern)

    def parse_path(self, path: Path) -> datetime | None:
        """Return the first time in the file name, or else the last one in the whole path."""
        path_matches = reversed(list(self._regex.finditer(path.as_posix())))
        # Without a pattern, a match in a directory name alone would give all its files the same time.
        eligible_matches = (
            match for match in path_matches if self.pattern or match.end() > len(path.parent.as_posix())
        )
        return next(filter(None, map(_parse_match, [*self._regex.finditer(path.name), *eligible_matches])), None)


def parse_creation_time(metadata: Mapping[str, str]) -> datetime | None:
    """Return the time as the file states it. Many cameras label local time as UTC, so it is not converted."""
    tags = {key.lower(): value for key, value in metadata.items()}
    for key in ("com.apple.quicktime.creationdate", "creation_time"):
        with suppress(KeyError, ValueError):
            if (creation_time := datetime.fromisoformat(tags[key])).year >= _EARLIEST_YEAR:
                return creation_time
    return None


def _parse_match(match: re.Match[str]) -> datetime | None:
    fields = match.groupdict()
    try:
        if "s" in fields:
            return datetime.fromtimestamp(int(fields["s"]), UTC)
        return datetime.strptime("|".join(fields.values()).upper(), "|".join(f"%{code}" for code in fields))
    except ValueError:
        return None


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    parts, codes = [], []
    for token in re.findall(r"%.?|\*+|[^%*]", pattern.replace("\\", "/")):
        if token.startswith("%"):
            if (code := token[1:]) not in _FIELD_PATTERNS or code in codes:
                known_codes = " ".join(f"%{name}" for name in _FIELD_PATTERNS)
                raise UsageError(f"The clock pattern {pattern!r} cannot use {token}. Use each of {known_codes} once.")
            codes.append(code)
            parts.append(f"(?P<{code}>{_FIELD_PATTERNS[code]})")
        else:
            parts.append("[^/]*?" if token.startswith("*") else re.escape(token))
    has_any = set(codes).intersection
    if not (has_any("s") or (has_any("Yy") and (has_any("j") or (has_any("mb") and has_any("d"))))):
        raise UsageError(f"The clock pattern {pattern!r} needs a year, month and day, as in '%Y%m%d_%H%M%S'.")
    return re.compile(rf"(?<!\d){''.join(parts)}", re.IGNORECASE | re.ASCII)
