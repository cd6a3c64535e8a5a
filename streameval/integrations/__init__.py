"""The outside world. Each module needs the extra of its own name."""
