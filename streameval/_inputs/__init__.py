"""What users hand in, turned into checked NumPy arrays."""
