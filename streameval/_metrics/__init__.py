"""Pure functions from counts to numbers, each formula written once."""
