"""The k-nearest-neighbours model, which keeps past samples of each pixel."""
