"""Offline refinement: from the regions of a whole recording to final tracks. `refine.py` lists the stages."""
