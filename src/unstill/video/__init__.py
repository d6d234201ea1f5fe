"""Frames in and out of files and streams: the only code that imports PyAV."""
