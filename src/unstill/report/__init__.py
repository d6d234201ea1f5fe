"""Self-contained HTML pages and tables."""
