"""Matplotlib charts as inline SVG that follows the page's light or dark theme."""

import io
import warnings
from collections.abc import Callable

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

SERIES = ("#2f7de1", "#e8833a", "#2ea36b", "#d9506f", "#9366d8", "#1fa8b8", "#b8961e", "#d667c0", "#7c8798", "#86a82c")
"""Series colours that are distinguishable in both themes."""

# Matplotlib accepts only literal colours, so these placeholders are replaced by CSS variables after rendering.
_TEXT_PLACEHOLDER, _GRID_PLACEHOLDER = "#010203", "#040506"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "unstill",
    "text.parse_math": False,  # a dollar sign in a file name is text
    "font.size": 9,
    "text.color": _TEXT_PLACEHOLDER,
    "axes.labelcolor": _TEXT_PLACEHOLDER,
    "xtick.labelcolor": _TEXT_PLACEHOLDER,
    "ytick.labelcolor": _TEXT_PLACEHOLDER,
    "xtick.color": _GRID_PLACEHOLDER,
    "ytick.color": _GRID_PLACEHOLDER,
    "axes.edgecolor": _GRID_PLACEHOLDER,
    "grid.color": _GRID_PLACEHOLDER,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def get_series_colour(index: int) -> str:
    """Return the colour of the series, model or track with this index."""
    return SERIES[index % len(SERIES)]


def render_chart(draw: Callable[[Axes], object], *, width: float = 9.0, height: float = 3.0) -> Markup:
    """Call `draw` with fresh axes, `width` by `height` inches, and return the result as SVG for a template."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.add_subplot())
        buffer = io.StringIO()
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(buffer, format="svg", transparent=True, metadata=no_metadata)
    svg = buffer.getvalue()
    return Markup(
        svg[svg.index("<svg") :].replace(_TEXT_PLACEHOLDER, "var(--muted)").replace(_GRID_PLACEHOLDER, "var(--rule)")
    )


def format_svg_path(points: np.ndarray) -> str:
    return "M" + "L".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())
