"""What the benchmarks share: footage, timing and tables."""
