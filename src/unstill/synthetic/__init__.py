"""Generated scenes with exact labels: a background, actors and effects, rendered one frame at a time."""
