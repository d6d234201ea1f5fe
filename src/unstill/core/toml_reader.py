"""Reads a TOML settings file."""

import tomllib
from pathlib import Path
from typing import Any

from unstill.core.errors import UsageError
from unstill.core.output_guard import register_inputs

_MAX_BYTES = 4 << 20


def read_toml(path: Path) -> dict[str, Any]:
    register_inputs(path)
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) <= _MAX_BYTES:
            return tomllib.loads(data.decode("utf-8-sig"))
        cause = f"it is larger than {_MAX_BYTES >> 20} MB"
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text"
    except (ValueError, RecursionError) as error:
        cause = f"it is not valid TOML: {error}"
    raise UsageError(f"Cannot read the settings file {path}: {cause}.")
