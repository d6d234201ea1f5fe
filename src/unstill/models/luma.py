"""The luma weights that kernels and their callers share."""

LUMA = (77 / 256, 150 / 256, 29 / 256)
"""The weights of red, green and blue. Weighted sums of 8-bit values are exact in float32."""
