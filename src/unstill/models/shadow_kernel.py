"""The colour geometry that all shadow tests share."""

from unstill.kernels import lanes
from unstill.kernels.jit import inline_kernel
from unstill.kernels.lanes import Lanes


@inline_kernel
def project_onto_colour(pixels: Lanes, colour: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return `pixels . colour`, `colour . colour`, their ratio (the brightness), and the squared residual."""
    dot_product, norm = lanes.channel_sum(pixels * colour), lanes.channel_sum(colour * colour)
    ratio = dot_product / norm
    error = ratio * colour - pixels
    return dot_product, norm, ratio, lanes.channel_sum(error * error)
