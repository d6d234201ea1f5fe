"""`python -m benchmarks NAME [OPTIONS]` calls `main` in benchmarks/NAME.py. Its parameters are the options."""

import ast
import importlib
import sys
from pathlib import Path

import cyclopts

from benchmarks.common.table import describe_machine


def _read_summaries() -> dict[str, str]:
    files = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return {file.stem: (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0] for file in files}


def _run_benchmark(name: str, options: list[str]) -> None:
    app = cyclopts.App(name=f"python -m benchmarks {name}", version_flags=[], result_action="return_value")
    app.default(importlib.import_module(f"benchmarks.{name}").main)
    app(options)


def main() -> None:
    summaries = _read_summaries()
    name, *options = sys.argv[1:] or [""]
    if name != "all" and name not in summaries:
        listing = (
            f"  {benchmark:12} {summary}"
            for benchmark, summary in (summaries | {"all": "Each of them in turn."}).items()
        )
        print("python -m benchmarks NAME [OPTIONS]", *listing, sep="\n")
        sys.exit(0 if name in ("", "-h", "--help") else 2)
    print(describe_machine(), flush=True)
    for benchmark in summaries if name == "all" else [name]:
        _run_benchmark(benchmark, options)


if __name__ == "__main__":
    main()
