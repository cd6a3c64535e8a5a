# The C types with which `matcher.py` is compiled. That file says what each name does.

cimport cython

ctypedef long long Count
ctypedef long long Time

cdef Time NO_TIME, NEVER
cdef Count _FEW_REMOVED


cdef class Entry:
    cdef public Time time
    cdef public Count place
    cdef readonly object id, key


cdef class Tick(Entry):
    pass


cdef class LabelEvent(Entry):
    cdef readonly object y


cdef class Prediction(Entry):
    cdef readonly object output, weight


cdef class JoinedRow(Prediction):
    cdef readonly Time label_time
    cdef readonly object y


cdef class MatchedId(Entry):
    cdef readonly object y


@cython.locals(own=Prediction, row=JoinedRow)
cpdef JoinedRow joined(Prediction prediction, Time label_time, y)


@cython.final
cdef class Waiting:
    cdef readonly Count count
    cdef readonly dict by_id
    cdef double limit
    cdef object _in_order
    cdef list _stragglers
    cdef Time _earliest, _latest

    cdef _requeue(self)
    cpdef list entries(self)
    cdef tuple of(self, id)
    cdef add(self, Entry entry)
    cdef remove(self, Entry entry)
    cdef Entry oldest_before(self, Time time)

    @cython.locals(entry=Entry)
    cpdef Count count_before(self, Time time)


@cython.final
cdef class Mark:
    cdef readonly Matcher matcher
    cdef readonly Time now
    cdef readonly Count last_place
    cdef readonly tuple counts
    cdef list removed

    cpdef bint is_current(self)


@cython.final
cdef class Matcher:
    cdef readonly Time now
    cdef readonly Count last_place
    cdef readonly tuple sides
    cdef list removed, _rows, _new_predictions
    cdef Time _max_wait
    cdef object _default_label
    cdef bint _keeps_last, _settles_late
    cdef Count _matched, _expired, _evicted, _duplicates, _abandoned
    cdef Waiting _predictions, _labels, _held, _matches

    cpdef tuple counts(self)
    cpdef Time cutoff(self, Time now)
    cpdef JoinedRow expire(self, Entry entry)

    @cython.locals(event=Entry)
    cpdef tuple add(self, events, Mark mark)

    @cython.locals(side=Waiting, timed=LabelEvent, cutoff=Time)
    cdef _advance(self, Time now)
    cdef _add_label(self, LabelEvent label)
    cdef _correct(self, LabelEvent label)
    cdef _add_whole_row(self, JoinedRow row)

    @cython.locals(earlier=Entry)
    cdef bint _must_wait(self, Prediction prediction)

    @cython.locals(row=JoinedRow)
    cdef _match(self, Prediction prediction, Time label_time, y)
    cdef _wait(self, Waiting side, Entry entry)
    cdef _keep(self, Waiting side, Entry entry)
    cdef _remove(self, Waiting side, Entry entry)
