"""Windows, slices and the label join, wrapped round any accumulator."""
