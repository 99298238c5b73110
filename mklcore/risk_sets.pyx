"""Sums over the risk sets of Cox's partial likelihood, and a root of its Hessian, in linear time.

The rows at risk are listed stratum by stratum, from the last time to the first, so that each risk
set is a prefix of its stratum.
"""

import numpy as np

from libc.math cimport exp, fabs, fmax, log1p

from mklcore.guards cimport require, require_indices

# Vectors at a time. Each mean waits for the one before it, and meanwhile the others can go on.
cdef enum:
    LANES = 8


def running_sums(const double[:] values not None, restarts, bint are_logs=False):
    """Return cumulative sums that start anew wherever `restarts` is true.

    With `are_logs`, the values and the sums are logarithms.
    """
    cdef const unsigned char[:] is_first = np.asarray(restarts, bool).view(np.uint8)
    cdef Py_ssize_t k
    cdef double[::1] out
    require(is_first.shape[0] == values.shape[0], "The lengths differ.")
    out = result = np.array(values)
    for k in range(1, out.shape[0]):
        if is_first[k]:
            continue
        if are_logs:
            out[k] = fmax(out[k], out[k - 1]) + log1p(exp(-fabs(out[k] - out[k - 1])))
        else:
            out[k] += out[k - 1]
    return result


cdef class RiskRoot:
    """The operator R, with R Rᵀ equal to the Hessian, on vectors of length `size`.

    The rows of `order` come in runs, which join the risk set together: tied events, or one other
    row. `opens` marks the first row of each run, and `restarts` that of each stratum. Entry k of
    Rᵀv is roots[k] times a contrast of means under the `hazards`: that of a run against the
    stratum's rows before it, if row k opens the run; and else that of the row against the run's
    rows before it.
    """

    cdef const Py_ssize_t[::1] order
    cdef const unsigned char[::1] opens, restarts
    cdef const double[::1] in_run, in_stratum, roots
    cdef Py_ssize_t size

    def __cinit__(self, order, opens, restarts, hazards, roots, Py_ssize_t size):
        require(size >= len(order) == len(hazards) == len(roots), "The lengths differ.")
        require_indices(order, size)
        self.order, self.roots, self.size = order, roots, size
        # A mean moves towards each new row, or run, by that one's share of the hazard so far.
        of_run = running_sums(hazards, opens)
        self.in_run, self.in_stratum = hazards / of_run, of_run / running_sums(hazards, restarts)
        self.opens, self.restarts = opens.view(np.uint8), restarts.view(np.uint8)

    def times(self, const double[:, ::1] vectors not None):
        """Return R u for each row u. It is `transposed_times`, step by step in reverse."""
        cdef Py_ssize_t m, k, start, end
        cdef double to_mean, to_run, own
        cdef double[:, ::1] out
        out = result = self.zeros_like(vectors)
        with nogil:
            for m in range(vectors.shape[0]):
                end, to_mean = self.order.shape[0], 0
                while end:
                    start = end - 1
                    while start and not self.opens[start]:
                        start -= 1
                    to_run = self.roots[start] * vectors[m, start]
                    to_run += self.in_stratum[end - 1] * to_mean
                    to_mean = 0 if self.restarts[start] else to_mean - to_run
                    for k in range(end - 1, start, -1):
                        own = self.roots[k] * vectors[m, k] + self.in_run[k] * to_run
                        out[m, self.order[k]] = own
                        to_run -= own
                    out[m, self.order[start]], end = to_run, start
        return result

    def transposed_times(self, const double[:, ::1] vectors not None):
        """Return Rᵀ v for each row v."""
        cdef Py_ssize_t part, first, m, width, k, start, count = self.order.shape[0]
        cdef double[LANES] mean, of_run
        cdef double distance
        cdef double[:, ::1] out
        out = result = self.zeros_like(vectors)
        with nogil:
            for part in range((vectors.shape[0] + LANES - 1) // LANES):
                first, k = part * LANES, 0
                width = min(<Py_ssize_t>LANES, vectors.shape[0] - first)
                while k < count:
                    start = k
                    for m in range(width):
                        of_run[m] = vectors[first + m, self.order[k]]
                        if k == 0 or self.restarts[k]:
                            mean[m] = 0
                    k += 1
                    while k < count and not self.opens[k]:
                        for m in range(width):
                            distance = vectors[first + m, self.order[k]] - of_run[m]
                            out[first + m, k] = self.roots[k] * distance
                            of_run[m] += self.in_run[k] * distance
                        k += 1
                    for m in range(width):
                        distance = of_run[m] - mean[m]
                        out[first + m, start] = self.roots[start] * distance
                        mean[m] += self.in_stratum[k - 1] * distance
        return result

    cdef zeros_like(self, const double[:, ::1] vectors):
        require(vectors.shape[1] == self.size, "The vectors have the wrong length.")
        return np.zeros((vectors.shape[0], self.size))
