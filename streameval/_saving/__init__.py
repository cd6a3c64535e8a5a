"""States as bytes and files, in the format that docs/saving.md describes."""
