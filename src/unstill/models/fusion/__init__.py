"""The default model: per-pixel statistics, and a small network whose output controls their update."""
