cpdef enum Shape:
    LINEAR
    GAUSSIAN
    EXPONENTIAL
    MATERN
    LAPLACIAN
