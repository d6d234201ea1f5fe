"""Searching for the settings that score best on labels."""
