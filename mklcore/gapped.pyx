"""Gapped k-mers that two sequences share, counted from the agreement of their words.

Two words that agree in m places share C(m, k) gapped k-mers (Ghandi et al. 2014). So no k-mer is
ever listed, and 64 pairs of sequences are compared at once, one in each byte of a vector.
"""

import math

import numpy as np

from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from mklcore.geometry cimport Geometry, Tile
from mklcore.guards cimport poll, require, require_indices
from mklcore.vector cimport match_words

cdef enum:
    PAIRS = 64
    LONGEST = 32  # word
    PIECE = 256  # words of the left sequences at a time, so that Ctrl-C is heard
    # What stands for a letter that matches nothing, on each side.
    LEFT_BLANK = 62
    RIGHT_BLANK = 63

cdef uint8_t[256] COMPLEMENT
COMPLEMENT[:] = bytes.maketrans(b"ACGT", b"TGCA")


cdef class Sequences:
    """Sequences of capital letters as bytes, with 0 for a letter that matches nothing."""

    cdef const uint8_t[::1] letters
    cdef const Py_ssize_t[::1] starts
    cdef Py_ssize_t count

    def __cinit__(self, sequences):
        letters = np.frombuffer(b"".join(sequences), np.uint8)
        require(((letters == 0) | (letters > RIGHT_BLANK)).all(), "A sequence has other bytes.")
        self.letters, self.count = letters, len(sequences)
        self.starts = np.cumsum([0, *map(len, sequences)], dtype=np.intp)
        require_indices(self.starts, len(letters) + 1)

    cdef Py_ssize_t longest(self, const Py_ssize_t* which, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, length = 0
        for i in range(count):
            length = max(length, self.starts[which[i] + 1] - self.starts[which[i]])
        return length

    cdef Py_ssize_t interleave(self, const Py_ssize_t* which, Py_ssize_t count, uint8_t blank,
                               bint other_strand, uint8_t* out) noexcept nogil:
        """Write up to PAIRS sequences side by side, and return the length of the longest."""
        cdef Py_ssize_t length = self.longest(which, count), p, k, start, stop
        cdef uint8_t letter
        memset(out, 0, length * PAIRS)
        for p in range(count):
            start, stop = self.starts[which[p]], self.starts[which[p] + 1]
            for k in range(stop - start):
                letter = self.letters[stop - 1 - k if other_strand else start + k]
                letter = COMPLEMENT[letter] if other_strand else letter
                out[k * PAIRS + p] = letter if letter else blank
        return length

    cdef Py_ssize_t repeat(self, Py_ssize_t which, uint8_t* out) noexcept nogil:
        """Write one sequence PAIRS times side by side, and return its length."""
        cdef Py_ssize_t start = self.starts[which], k
        for k in range(self.starts[which + 1] - start):
            memset(out + k * PAIRS, self.letters[start + k] or LEFT_BLANK, PAIRS)
        return self.starts[which + 1] - start


cdef class GappedMatches(Geometry):
    """The number of pairs of equal gapped k-mers, between the sequences of X and of Y.

    A gapped k-mer is `matches` places of a word of `length` letters. With `both_strands`, those of
    each reverse complement in Y count too.
    """

    cdef Sequences X, Y
    cdef int length, least, n_strands
    cdef double[LONGEST + 1] gains  # in shared k-mers, from m - 1 agreeing places to m

    def __cinit__(self, Sequences X not None, Sequences Y not None, int length, int matches,
                  bint both_strands):
        require(1 <= matches <= length <= LONGEST, "The words are too long, or the k-mers.")
        self.X, self.Y, self.length, self.least = X, Y, length, matches
        self.n_rows, self.n_columns, self.n_strands = X.count, Y.count, 1 + both_strands
        for m in range(matches, length + 1):
            self.gains[m] = math.comb(m - 1, matches - 1)
        sizes = [1 + len(own.letters) / max(own.count, 1) for own in (X, Y)]
        self.cost, self.packs = 5 + 0.015 * self.n_strands * math.prod(sizes), True

    def diagonal(self):
        """Return each sequence against itself. X and Y must be the same."""
        require(self.X is self.Y, "Only a square matrix has a diagonal.")
        cdef const Py_ssize_t[::1] which = np.arange(self.n_rows, dtype=np.intp)
        result = np.zeros(self.n_rows)
        cdef double[::1] out = result
        with nogil:
            self.add(Tile(NULL, &which[0], 1, self.n_rows), &out[0], 0)
        return result

    cdef int fill(self, Tile tile, double* out, Py_ssize_t stride, double* scratch) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(tile.height):
            memset(out + i * stride, 0, tile.width * sizeof(double))
        return self.add(tile, out, stride)

    cdef int add(self, Tile tile, double* out, Py_ssize_t stride) except -1 nogil:
        """Add a tile to `out`. Without `tile.rows`, each column meets itself."""
        cdef Py_ssize_t n_z = self.Y.longest(tile.columns, tile.width), first = 0, count, i
        cdef Py_ssize_t n_x = self.X.longest(tile.rows, tile.height) if tile.rows else n_z
        cdef uint8_t* x = <uint8_t*>malloc((n_x + n_z + 1) * PAIRS)
        cdef uint8_t* z = x + n_x * PAIRS
        cdef double work = 0
        cdef int strand
        if x == NULL:
            with gil:
                raise MemoryError("There is no memory left for a tile of sequences.")
        try:
            while first < tile.width:
                count = min(PAIRS, tile.width - first)
                for strand in range(self.n_strands):
                    n_z = self.Y.interleave(tile.columns + first, count, RIGHT_BLANK, strand, z)
                    for i in range(tile.height):
                        if tile.rows:
                            n_x = self.X.repeat(tile.rows[i], x)
                        else:
                            n_x = self.X.interleave(tile.columns + first, count, LEFT_BLANK, 0, x)
                        self.compare(n_x, x, n_z, z, count, out + i * stride + first, &work)
                first += PAIRS
        finally:
            free(x)
        return 0

    cdef int compare(self, Py_ssize_t n_x, const uint8_t* x, Py_ssize_t n_z, const uint8_t* z,
                     Py_ssize_t count, double* out, double* work) except -1 nogil:
        cdef uint64_t[(LONGEST + 1) * PAIRS] hits
        cdef Py_ssize_t first = 0, size, m, p
        memset(&hits[self.least * PAIRS], 0, (self.length + 1 - self.least) * PAIRS * 8)
        while first + self.length <= n_x and self.length <= n_z:
            size = min(PIECE + self.length - 1, n_x - first)
            match_words(self.length, self.least, size, x + first * PAIRS, n_z, z, hits)
            poll(work, size * n_z)
            first += PIECE
        for m in range(self.least, self.length + 1):
            for p in range(count):
                out[p] += self.gains[m] * hits[m * PAIRS + p]
        return 0
