"""`mklcore.metric` in single precision, for steps that only steer a search."""

from mklcore.metric cimport GAUSSIAN, LAPLACIAN, LINEAR, MATERN

ctypedef float real
cdef object REAL = "float32"

include "metric.pxi"
