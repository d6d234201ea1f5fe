"""Unsupervised clustering of tracks, and anomaly scores (Stauffer and Grimson, PAMI 2000)."""
