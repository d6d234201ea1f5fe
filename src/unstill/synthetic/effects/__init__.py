"""What changes and is not labelled: wind, weather, light, and the camera itself."""
