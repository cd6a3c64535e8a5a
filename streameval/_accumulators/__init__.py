"""Settings, locking, updating and merging."""
