"""From tracks to motion events."""
