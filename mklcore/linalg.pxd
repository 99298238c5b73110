from cython cimport floating


cdef void gemm(bint transpose_a, bint transpose_b, Py_ssize_t rows, Py_ssize_t columns,
               Py_ssize_t inner, double alpha, const floating* a, Py_ssize_t a_stride,
               const floating* b, Py_ssize_t b_stride, double beta, floating* out,
               Py_ssize_t out_stride) noexcept nogil
