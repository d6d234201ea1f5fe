"""Scoring motion events against labelled times."""
