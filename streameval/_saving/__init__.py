"""States as bytes and files, in the format that docs/saving.md describes.

Each kind of state is *encoded* as JSON fields and flat arrays (`fields`), which `archive` packs
and seals. Decoding trusts nothing: it refuses any content that no accumulator can have written.
"""
