"""Imports of optional dependencies."""

from importlib import import_module
from types import ModuleType

from unstill.core.errors import UsageError


def import_extra(library: str, purpose: str, versions: str = "") -> ModuleType:
    """Import `library`, or raise a UsageError that gives the install command."""
    try:
        return import_module(library)
    except ImportError:
        requirement = f'"{library}{versions}"' if versions else library
        raise UsageError(f"{purpose} needs {library}. Install it with: pip install {requirement}") from None
