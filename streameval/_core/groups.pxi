# Numbers very many small groups, and ranks the rows within each.

from libc.math cimport frexp, ldexp
from libc.stdlib cimport qsort

cdef extern from *:
    """
    #ifdef __GNUC__
    #define prefetch(address) __builtin_prefetch(address, 1)
    #else
    #define prefetch(address) ((void)0)
    #endif
    """
    void prefetch(const void* address) noexcept nogil

cdef enum:
    # Memory is asked for this many rows ahead, since the groups come in no order.
    ROWS_AHEAD = 16
    # Up to here, sorting by insertion is quicker than calling the library.
    FEW_SCORES = 32

ctypedef struct Slot:
    int64_t id
    Py_ssize_t number  # It counts from 1, so that 0 marks a free slot.

ctypedef struct Scored:
    double score, weight


def numbered(ids):
    cdef cnp.ndarray values = as_vector(ids, cnp.NPY_INT64), table = None
    cdef Py_ssize_t at, rows = len(values), done = 0, found = 0
    cdef cnp.ndarray numbers = new_vector(rows, cnp.NPY_INTP)
    cdef cnp.ndarray distinct = new_vector(rows, cnp.NPY_INT64)
    cdef int64_t* given = <int64_t*>values.data
    cdef int64_t* seen = <int64_t*>distinct.data
    cdef Py_ssize_t* out = <Py_ssize_t*>numbers.data
    cdef Slot* slot
    cdef int bits = 8
    cdef cnp.npy_intp size
    while done < rows:  # Each round has a hash table four times as large, and fills half of it.
        bits += 2
        size = sizeof(Slot) << bits
        table = cnp.PyArray_ZEROS(1, &size, cnp.NPY_UINT8, 0)
        thread = release_gil(rows)
        for at in range(found):
            slot_of(<Slot*>table.data, bits, seen[at])[0] = Slot(seen[at], at + 1)
        while done < rows and found < <Py_ssize_t>1 << (bits - 1):
            if done + ROWS_AHEAD < rows:
                prefetch(<Slot*>table.data + hashed(given[done + ROWS_AHEAD], bits))
            slot = slot_of(<Slot*>table.data, bits, given[done])
            if not slot.number:
                slot[0], seen[found], found = Slot(given[done], found + 1), given[done], found + 1
            out[done], done = slot.number - 1, done + 1
        regain_gil(thread)
    order = distinct[:found].argsort()
    cdef cnp.ndarray ranks = new_vector(found, cnp.NPY_INTP)
    for at in range(found):
        (<Py_ssize_t*>ranks.data)[(<Py_ssize_t*>(<cnp.ndarray>order).data)[at]] = at
    for at in range(rows):
        out[at] = (<Py_ssize_t*>ranks.data)[out[at]]
    return distinct[order], numbers


cdef inline uint64_t hashed(int64_t id, int bits) noexcept nogil:
    cdef uint64_t odd = <uint64_t>0x9E3779B9 << 32 | <uint64_t>0x7F4A7C15, at = <uint64_t>id * odd
    return (at ^ at >> 32) * odd >> (64 - bits)


cdef inline Slot* slot_of(Slot* slots, int bits, int64_t id) noexcept nogil:
    """The one that has the id, or else the free one where it belongs."""
    cdef uint64_t at = hashed(id, bits)
    while slots[at].number and slots[at].id != id:
        at = (at + 1) & ((<uint64_t>1 << bits) - 1)
    return slots + at


def aucs_by_group(groups, Py_ssize_t count, is_positive, cnp.ndarray scores, weights):
    cdef cnp.ndarray numbers = as_vector(groups, cnp.NPY_INTP)
    cdef cnp.ndarray flags = as_vector(is_positive, cnp.NPY_BOOL)
    cdef cnp.ndarray masses = None if weights is None else as_vector(weights, cnp.NPY_FLOAT64)
    cdef Py_ssize_t at, place, rows = len(numbers)
    scores = as_scores(scores)
    if {len(flags), len(scores), rows if masses is None else len(masses)} != {rows}:
        raise ValueError("the columns differ in length.")
    if count < 0 or (rows and not 0 <= numbers.min() <= numbers.max() < count):
        raise ValueError("a group's number is out of range.")
    cdef cnp.npy_intp size = 2 * count + 2
    cdef cnp.ndarray bounds = cnp.PyArray_ZEROS(1, &size, cnp.NPY_INTP, 0)
    cdef cnp.ndarray memory = new_vector(rows * sizeof(Scored), cnp.NPY_UINT8)
    cdef cnp.ndarray results = new_vector(3 * count, cnp.NPY_FLOAT64)
    cdef Py_ssize_t* group = <Py_ssize_t*>numbers.data
    cdef Py_ssize_t* ends = <Py_ssize_t*>bounds.data
    cdef uint8_t* y = <uint8_t*>flags.data
    cdef double* weight = NULL if masses is None else <double*>masses.data
    cdef double* out = <double*>results.data
    cdef Scored* dealt = <Scored*>memory.data
    cdef Scored* negatives
    cdef Scored* positives
    thread = release_gil(rows)
    # A counting sort brings each group's negatives together, and then its positives.
    for at in range(rows):
        ends[2 * group[at] + (y[at] != 0) + 2] += 1
    for at in range(2, size):
        ends[at] += ends[at - 1]
    for at in range(rows):
        if at + 2 * ROWS_AHEAD < rows:
            prefetch(ends + 2 * group[at + 2 * ROWS_AHEAD] + 1)
            prefetch(dealt + ends[2 * group[at + ROWS_AHEAD] + (y[at + ROWS_AHEAD] != 0) + 1])
        place = 2 * group[at] + (y[at] != 0) + 1
        dealt[ends[place]] = Scored(score_at(scores, at), weight[at] if weight != NULL else 1)
        ends[place] += 1
    for at in range(count):
        negatives, positives = dealt + ends[2 * at], dealt + ends[2 * at + 1]
        out[count + at] = sort_and_sum(positives, dealt + ends[2 * at + 2] - positives)
        out[2 * count + at] = sort_and_sum(negatives, positives - negatives)
        out[at] = share_won(
            negatives, positives, dealt + ends[2 * at + 2], out[count + at], out[2 * count + at]
        )
    regain_gil(thread)
    return tuple(results.reshape(3, count))


cdef int by_score(const void* one, const void* other) noexcept nogil:
    cdef double own = (<Scored*>one).score, theirs = (<Scored*>other).score
    return (own > theirs) - (own < theirs)


cdef double sort_and_sum(Scored* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at, place
    cdef Scored row
    cdef double total = 0
    if count > FEW_SCORES:
        qsort(rows, count, sizeof(Scored), by_score)
    for at in range(1, count):
        row, place = rows[at], at
        while place and rows[place - 1].score > row.score:
            rows[place], place = rows[place - 1], place - 1
        rows[place] = row
    for at in range(count):
        total += rows[at].weight
    return total


cdef double share_won(
    Scored* negatives, Scored* positives, Scored* end, double positive_mass, double negative_mass
) noexcept nogil:
    """The sorted positives follow the sorted negatives."""
    cdef Scored* below = negatives
    cdef Scored* not_above = negatives
    cdef Scored* row = positives
    cdef double lower = 0, not_higher = 0, points = 0, possible = 0, share
    cdef int power
    if not (positive_mass and negative_mass):
        return NAN
    frexp(positive_mass, &power)  # Scaled by this, no product of weights overflows.
    while row < end:
        while below < positives and below.score < row.score:
            lower, below = lower + below.weight, below + 1
        while not_above < positives and not_above.score <= row.score:
            not_higher, not_above = not_higher + not_above.weight, not_above + 1
        share, row = ldexp(row.weight, -power), row + 1
        points += share * (lower + not_higher)
        possible += share * (2 * negative_mass)
    return points / possible
