from cpython.pythread cimport PyThread_type_lock


cdef class Job:
    cdef Py_ssize_t n_parts, next_part, scratch_size
    cdef PyThread_type_lock lock

    cdef int do(self, Py_ssize_t part, double* scratch) except -1 nogil
    cdef int run(self, Py_ssize_t n_parts, double nanoseconds) except -1
    cdef Py_ssize_t claim(self) noexcept nogil


cdef inline Py_ssize_t count_parts(Py_ssize_t length, Py_ssize_t step) noexcept nogil:
    return (length + step - 1) // step
