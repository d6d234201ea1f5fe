"""The papers' findings, measured again on generated scenes. `python -m experiments` redraws experiments/README.md."""
