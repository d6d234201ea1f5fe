"""Running the command inside a test."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from unstill.cli import main


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


def run_command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main([str(word) for word in arguments])
    return CommandResult(status, out.getvalue(), err.getvalue())


def run_python(*arguments, **environment):
    """In a process of its own, which must succeed."""
    command, root = [sys.executable, "-X", "faulthandler", *map(str, arguments)], Path(__file__).parents[1]
    process = subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, f"{process.stdout[-200:]}\n{process.stderr}"
    return process
