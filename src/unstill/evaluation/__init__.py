"""Scoring masks, events and tracks against labels, and tuning on them."""
