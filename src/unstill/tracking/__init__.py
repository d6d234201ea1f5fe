"""From masks to blobs, tracks and kinds of activity."""
