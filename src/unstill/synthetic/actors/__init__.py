"""What moves and is labelled: bodies, and the paths they take."""
