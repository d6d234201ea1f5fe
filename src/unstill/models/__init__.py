"""Background models: a frame goes in, a mask comes out."""
