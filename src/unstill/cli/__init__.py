"""The `unstill` command: parse, call the library, print. One file a command."""

from unstill.cli.app import main

__all__ = ["main"]
