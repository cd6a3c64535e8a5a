"""Confusion counts and score histograms. They know nothing of labels or of metrics' names."""
