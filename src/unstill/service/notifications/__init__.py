"""Notification sinks, and delivery to them from the outbox table."""
