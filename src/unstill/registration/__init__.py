"""Image registration: estimating the camera's motion between two images, and compensating for it."""
