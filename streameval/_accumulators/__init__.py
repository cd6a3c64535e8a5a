"""The protocol, the one accumulator that runs it, and a file for each kind of task."""
