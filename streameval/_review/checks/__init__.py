"""The checks of a review. Each yields incidents, and `run.py` runs all that apply."""
