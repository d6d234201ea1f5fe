"""The location of the kernel cache. This module does not load Numba."""

import os
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path:
    """Return `UNSTILL_CACHE`, or the user's cache directory. Never a shared directory: the files hold code."""
    return Path(os.environ.get("UNSTILL_CACHE") or platformdirs.user_cache_dir("unstill", appauthor=False))
