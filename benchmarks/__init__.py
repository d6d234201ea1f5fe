"""The published tables. `python -m benchmarks` lists them."""
