"""Inline kernels on YUV colours: illumination changes and distances."""

from unstill.kernels import lanes
from unstill.kernels.jit import inline_kernel
from unstill.kernels.lanes import Lanes
from unstill.models.fusion.layout import Illumination

_CLIPPING_LEVEL = 243


@inline_kernel
def _convert_to_rgb(value: Lanes) -> Lanes:
    y, u, v = lanes.unpack_channels(value)
    return lanes.pack_channels(y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u)


@inline_kernel
def _convert_to_yuv(value: Lanes) -> Lanes:
    red, green, blue = lanes.unpack_channels(value)
    y = 0.299 * red + 0.587 * green + 0.114 * blue
    return lanes.pack_channels(y, (blue - y) * (1 / 1.772), (red - y) * (1 / 1.402))


@inline_kernel
def _is_identity(illumination: Illumination) -> bool:
    return illumination[0] == 1 and illumination[1] == 0 and illumination[2] == 1


@inline_kernel
def apply_illumination(value: Lanes, illumination: Illumination) -> Lanes:
    """Return a colour under the new illumination, with each RGB channel clipped as in a camera."""
    if _is_identity(illumination):
        return value
    y, u, v = lanes.unpack_channels(value)
    y = y * illumination[0] + illumination[1]
    u, v = u * illumination[2] + y * illumination[3], v * illumination[2] + y * illumination[4]
    return _convert_to_yuv(lanes.clamp(_convert_to_rgb(lanes.pack_channels(y, u, v)), 0, 255))


@inline_kernel
def predict_background(background: Lanes, pixel: Lanes, illumination: Illumination) -> Lanes:
    """As `apply_illumination`. A clipped channel of `background` is only a lower bound, so it may rise to `pixel`."""
    if _is_identity(illumination):
        return background
    predicted = _convert_to_rgb(apply_illumination(background, illumination))
    was_clipped = lanes.clamp((_convert_to_rgb(background) - _CLIPPING_LEVEL) * 0.2, 0, 1)
    return _convert_to_yuv(predicted + was_clipped * lanes.maximum(_convert_to_rgb(pixel) - predicted, 0))


@inline_kernel
def compute_squared_norm(difference: Lanes) -> Lanes:
    return lanes.channel_sum(difference * difference)


@inline_kernel
def compute_chroma_residual(pixel: Lanes, background: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the luma ratio of `pixel` to `background`, and the U and V that this gain leaves unexplained."""
    y, u, v = lanes.unpack_channels(pixel)
    background_y, background_u, background_v = lanes.unpack_channels(background)
    ratio = (y + 8) / (background_y + 8)
    gain = lanes.minimum(ratio, 3)
    return ratio, u - gain * background_u, v - gain * background_v
