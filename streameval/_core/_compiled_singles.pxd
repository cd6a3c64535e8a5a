# The C types with which `singles.py` is compiled. That file says what each name does.

cimport cython


@cython.final
cdef class BufferWriter:
    cdef object accumulator, buffer, _rows, _key_of, _least_key, _stamped
    cdef bint _has_scores, _has_keys, _checks_keys, _lacks_negative

    cdef bint is_stale(self)
    cdef adding(self, list entries)


@cython.final
cdef class SingleEvents:
    cdef object _backlog, _known, _feeds, _fed, _unlabelled, _key_of, _zone
    cdef object _read_label, _read_id, _read_key, _read_time
    cdef list _writers
    cdef bint _has_scores
    cdef Py_ssize_t _keywords

    @cython.locals(writer=BufferWriter)
    cdef bint _is_stale(self, version)

    cdef bint _add(self, event, allowed, version)
    cdef bint _commit(self, event, allowed, version)
    cdef bint _run(self, list steps, version)

    @cython.locals(writer=BufferWriter, at=Py_ssize_t)
    cpdef _feeding(self, rows, list predictions)
