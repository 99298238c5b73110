"""A sum of kernels whose metric is being learned: its matrix, and all its gradients in one pass.

No single kernel's matrix is ever held. Each tile of inner products serves every kernel on those
features, and one more product with the features gives the gradient in all of them.
"""

ctypedef double real
cdef object REAL = "float64"

include "metric.pxi"
