"""`python -m experiments [NAME...]` regenerates the plots and tables of the README here, and the docs' images."""

import importlib
import sys

NAMES = "stauffer_grimson", "kaewtrakulpong", "lee", "texture", "samuel", "doc_images"


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in NAMES]:
        sys.exit(f"There is no experiment named {unknown[0]!r}. Choose from {', '.join(NAMES)}, or none for all.")
    for name in names or NAMES:
        importlib.import_module(f"experiments.{name}").main()


if __name__ == "__main__":
    main(sys.argv[1:])
