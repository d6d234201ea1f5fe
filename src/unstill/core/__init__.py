"""Errors, safe output, redaction, times and CSV. Every other package may import these."""
