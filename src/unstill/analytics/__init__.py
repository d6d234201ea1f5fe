"""Measurements computed from tracks: line counts, zone statistics, speeds and activity clusters."""
