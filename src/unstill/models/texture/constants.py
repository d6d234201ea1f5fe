"""The feature counts that the kernels and the model share."""

BITS = 16
"""A brighter and a darker bit for each of a pixel's eight neighbours."""

CELLS = 9
"""The pixels of the 3x3 patch, each of which has a two-component hue vector."""
