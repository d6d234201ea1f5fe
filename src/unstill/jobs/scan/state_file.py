"""Typed values in the state directory of a scan. A damaged or outdated file reads as absent."""

import base64
import json
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from unstill.core.atomic_files import write_file_atomically

STATE_DIRECTORY, EVENTS_DIRECTORY = ".unstill", "events"
FORMAT_VERSION = 2
"""Raise it when a stored field is renamed, and convert the older records in `migration`."""


@dataclass(frozen=True)
class StateFile:
    """One stored value. It is returned only to a reader with the same `key`, a digest of what it depends on."""

    path: Path
    key: str = ""

    def read[T](self, value_type: type[T]) -> T | None:
        with suppress(OSError, ValueError, msgspec.ValidationError):
            header, payload = self.path.read_bytes().split(b"\n")
            if header == self._create_header(payload):
                return decode_value(payload, value_type)
        return None

    def write(self, value: Any) -> None:
        payload = encode_value(value)
        with write_file_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(self._create_header(payload) + b"\n" + payload)

    def _create_header(self, payload: bytes) -> bytes:
        return encode_value({"format": FORMAT_VERSION, "key": self.key, "checksum": zlib.crc32(payload)})

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)


def encode_value(value: Any) -> bytes:
    """Return one line of JSON. Unlike msgspec's encoder, `json` accepts file names that are not valid UTF-8."""
    return json.dumps(msgspec.to_builtins(value, enc_hook=_encode_array), separators=(",", ":")).encode()


def decode_value[T](content: bytes, value_type: type[T]) -> T:
    return msgspec.convert(json.loads(content), value_type, dec_hook=_decode_array)


def _encode_array(array: np.ndarray | np.generic) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    return array.dtype.str, array.shape, base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()


def _decode_array(_type: type, fields: Any) -> np.ndarray:
    dtype, shape, content = fields
    return np.frombuffer(zlib.decompress(base64.b64decode(content)), dtype).reshape(shape).copy()
