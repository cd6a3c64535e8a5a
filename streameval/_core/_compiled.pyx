"""The compiled core. `reference.py` says what each name does, and these files say how."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Realloc
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_SET_ITEM
from cpython.type cimport PyType_IsSubtype

from streameval._core import constants

cdef extern from "Python.h":
    object PyType_GenericAlloc(type, Py_ssize_t)

cnp.import_array()

cdef frozenset EVENT_NUMBERS = constants.EVENT_NUMBERS, EVENT_LABELS = constants.EVENT_LABELS
cdef double MAX_WEIGHT = constants.MAX_WEIGHT, MOST_SQUARED = constants.MOST_SQUARED
cdef double LEAST_PROBABILITY = constants.LEAST_PROBABILITY
cdef double MOST_PROBABILITY = constants.MOST_PROBABILITY

ctypedef fused Score:
    float
    double


cdef inline bint is_no_probability(double score) noexcept nogil:
    return (score < LEAST_PROBABILITY) | (score > MOST_PROBABILITY)


cdef cnp.ndarray new_vector(cnp.npy_intp length, int kind):
    return cnp.PyArray_EMPTY(1, &length, kind, 0)


cdef cnp.ndarray as_vector(values, int kind):
    """Contiguous, aligned and in this machine's byte order, so that a pointer can walk it."""
    return cnp.PyArray_FROMANY(values, kind, 1, 1, cnp.NPY_ARRAY_CARRAY_RO)


cdef cnp.ndarray as_scores(cnp.ndarray values):
    return as_vector(values, cnp.NPY_FLOAT32 if is_narrow(values) else cnp.NPY_FLOAT64)


cdef inline bint is_narrow(cnp.ndarray scores) noexcept nogil:
    return cnp.PyArray_TYPE(scores) == cnp.NPY_FLOAT32


cdef void* resized(void* memory, size_t size) except NULL:
    """If this fails, the old memory stays as it was."""
    memory = PyMem_Realloc(memory, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef object named_tuple(type kind, tuple fields):
    """`kind(*fields)`, without the Python function that would take most of a read's time."""
    if not PyType_IsSubtype(kind, tuple):
        raise TypeError("it must be a named tuple.")
    made = PyType_GenericAlloc(kind, len(fields))
    for at, field in enumerate(fields):
        Py_INCREF(field)
        PyTuple_SET_ITEM(made, at, field)
    return made


include "sweeps.pxi"
include "vectors.pxi"
include "rows.pxi"
include "running.pxi"
include "pairs.pxi"
include "groups.pxi"
