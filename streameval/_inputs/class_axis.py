"""Reads an argument whose last axis has one entry per class."""

from typing import Any

from streameval._inputs.classes import Declared, names_of
from streameval._inputs.column import Column, shown


def read_class_axis(name: str, value: Any, declared: Declared) -> Column:
    column, names = Column.read(name, value), names_of(declared)
    width = len(names)
    if column.shape == (0,):  # An empty list has no second axis to check.
        column = column._replace(shape=(0, width))
    if column.shape[-1:] != (width,):
        raise ValueError(
            f"{name} has shape {column.shape}, but its last axis must have one entry for each "
            f"of the {width} classes or labels. Move that axis last, and pass y before score."
        )
    # A data frame says what its columns are, so reading them by position could be seen to be wrong.
    headings = getattr(value, "column_names", None) or getattr(value, "columns", None)
    if headings is not None and list(headings) != list(names) and set(headings) == set(names):
        raise ValueError(
            f"{name} has the columns {shown(list(headings))}, but the declared order is "
            f"{shown(list(names))}. Select the columns in that order."
        )
    return column._replace(width=width, has_class_axis=True)
