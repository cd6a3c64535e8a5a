"""Adapters to other libraries. Each public module needs the extra of its own name."""
