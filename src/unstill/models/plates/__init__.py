"""Models that compare each frame with one reference image (a plate), and the estimation of that image."""
