"""Cheap detection of changes to files and options."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

_HEAD_BYTES = 1 << 16


class Fingerprint(NamedTuple):
    """Identifies the content of a file or an image sequence. It survives a move to another directory."""

    size: int
    modification_time_ns: int
    head_checksum: int

    def is_prefix_of(self, later: Fingerprint) -> bool:
        """Return True if `later` is this content, unchanged or with data appended."""
        return self == later or (self.head_checksum == later.head_checksum and self.size < later.size)


def read_fingerprint(*paths: Path) -> Fingerprint:
    """Return the total size, a sum of the modification times, and a checksum of the start of the first file."""
    try:
        statuses = [path.stat() for path in paths]
        checksum = 0
        if paths and paths[0].is_file():
            with paths[0].open("rb") as file:
                checksum = zlib.crc32(file.read(_HEAD_BYTES))
    except OSError:
        return Fingerprint(-1, 0, 0)
    return Fingerprint(
        sum(status.st_size for status in statuses), sum(status.st_mtime_ns for status in statuses) % 2**63, checksum
    )


def compute_digest(*values: Any) -> str:
    """Return a hash of JSON-like values, arrays and paths."""
    return hashlib.sha256(json.dumps(msgspec.to_builtins(values, enc_hook=_encode_value)).encode()).hexdigest()[:24]


def _encode_value(value: Any) -> Iterable[Any]:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)
