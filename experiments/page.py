"""Write the generated tables and plots of experiments/README.md."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unstill.report.charts import SERIES

OUTPUT_DIRECTORY = Path(__file__).parent

_PLOT_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": matplotlib.cycler(color=SERIES),
    "legend.frameon": False,
}


def write_table(name: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table, and put it under the comment ``<!-- name -->`` in place of the one there."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    table, page = "".join(f"| {' | '.join(line)} |\n" for line in lines), OUTPUT_DIRECTORY / "README.md"
    print(f"{name}\n{table}")
    text, replacement_count = re.subn(
        rf"(<!-- {name} -->\n\n)(\|.*\n)*", lambda old: old[1] + table, page.read_text("utf-8")
    )
    if not replacement_count:
        raise LookupError(f"{page} has no marker for the table {name}.")
    page.write_text(text, "utf-8")


@contextmanager
def create_plots(name: str, rows: int, columns: int, height: float = 2.7) -> Iterator[list[Axes]]:
    """Yield a grid of axes, and save it as experiments/images/NAME.png."""
    with matplotlib.rc_context(_PLOT_STYLE):
        figure = Figure(figsize=(9, height * rows), layout="constrained")
        yield list(figure.subplots(rows, columns, squeeze=False).flat)
        (OUTPUT_DIRECTORY / "images").mkdir(exist_ok=True)
        figure.savefig(OUTPUT_DIRECTORY / "images" / f"{name}.png", dpi=100)
