"""Pure functions from counts and sorted scores to numbers, each formula written once."""
