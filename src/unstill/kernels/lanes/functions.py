"""Functions composed of the other vector operations."""

from unstill.kernels.jit import inline_kernel
from unstill.kernels.lanes.arithmetic import as_ints, from_float_bits, maximum, minimum, rint
from unstill.kernels.lanes.values import Lanes

_LN2 = 0.6931471805599453
_EXPONENT_BIAS, _MANTISSA_BITS = 127, 23


@inline_kernel
def clamp(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """Limit to a range; NaN gives `low`."""
    return minimum(maximum(value, low), high)


@inline_kernel
def exp(value: Lanes) -> Lanes:
    """The exponential, to a relative error of 1e-5. The argument is clamped to +-80 to avoid subnormals."""
    value = clamp(value, -80.0, 80.0)
    exponent = rint(value * (1 / _LN2))
    rest = value - exponent * _LN2
    square = rest * rest  # Estrin's scheme shortens the dependency chain
    series = (1 + rest) + square * ((1 / 2 + rest * (1 / 6)) + square * (1 / 24 + rest * (1 / 120)))
    return series * from_float_bits((as_ints(exponent) + _EXPONENT_BIAS) << _MANTISSA_BITS)
