"""Scoring masks against labelled frames."""
