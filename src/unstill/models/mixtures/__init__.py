"""The Gaussian mixtures. They differ in a few rules, and share their layout, tiling and helper kernels."""
