"""The model that matches texture, colour and intensity."""
