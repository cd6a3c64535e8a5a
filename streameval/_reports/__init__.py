"""Immutable views that name the results. They do no arithmetic of their own."""
