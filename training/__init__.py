"""Trains the weights of the `fusion` model: `python -m training`."""
