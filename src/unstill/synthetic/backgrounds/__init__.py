"""The scene without actors: generated environments and abstract clutter."""
