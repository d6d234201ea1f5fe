"""Self-contained HTML pages: templates extend `templates/base.html`, and every value in them is escaped."""

import base64
import io
from functools import cache
from typing import Any, Literal

import jinja2
import numpy as np
from PIL import Image

from unstill.core.atomic_files import PathLike, write_file_atomically


@cache
def _get_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("unstill.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_page(template: str, /, **values: Any) -> str:
    return _get_environment().get_template(template).render(**values)


def write_page(path: PathLike, template: str, /, **values: Any) -> None:
    """Render `template` with `values`, and write it atomically."""
    text = render_page(template, **values)
    with write_file_atomically(path) as temporary_path:
        # File names can contain surrogates, which UTF-8 cannot encode.
        temporary_path.write_text(text, encoding="utf-8", errors="replace")


def encode_image_uri(
    pixels: np.ndarray,
    *,
    max_side: int | None = None,
    pixel_aspect: float = 1,
    image_format: Literal["jpeg", "png"] = "jpeg",
) -> str:
    """Encode a uint8 grey, RGB or (as PNG) RGBA image as a data URI, downscaled to at most `max_side` pixels."""
    image = Image.fromarray(pixels)
    if pixel_aspect != 1:
        image = image.resize((max(round(image.width * pixel_aspect), 1), image.height))
    if max_side is not None:
        image.thumbnail((max_side, max_side))
    encoded = io.BytesIO()
    image.save(encoded, image_format, quality=85)
    return f"data:image/{image_format};base64,{base64.b64encode(encoded.getvalue()).decode()}"
