"""Constants that the kernels and their callers share."""

STEPS_PER_LEVEL = 256
"""A reference image is uint16 (blocks, channels, 16) in fixed point, plus one, so that 0 means uninitialised."""

WHITE = 250.0
"""A level from here up was probably clipped, so it stays white at any exposure."""
