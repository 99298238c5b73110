"""Small problems that the tests share."""

import numpy as np

from mklearn.kernels import Delta, Gaussian, Laplacian, Linear, Polynomial, Spectrum, WeightedDegree


def classification(n=60, n_classes=2, seed=0):
    """Five features, of which the first three decide the class, with noise."""
    rng = np.random.RandomState(seed)
    X = rng.randn(n, 5)
    score = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * X[:, 2] ** 2 + 0.4 * rng.randn(n)
    return X, np.argsort(np.argsort(score)) * n_classes // n


def regression(n=60, seed=0):
    X = classification(n, seed=seed)[0]
    return X, 3 + X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * np.random.RandomState(seed + 1).randn(n)


def mixed_kernels():
    """Kernels for both kinds of store, on three views."""
    return [
        Gaussian(0.1, columns=[0, 1, 2]),
        Gaussian(1.0, columns=[0, 1, 2]),
        Linear(columns=[0, 1, 2]),
        Gaussian(0.5, columns=[1]),
        Polynomial(2, columns=[1]),
        Gaussian(0.3, columns=[3, 4]),
        Polynomial(3, gamma=0.5, columns=[3, 4]),
    ]


def dna(n, rng, shortest=20, longest=20):
    return ["".join(rng.choice(list("ACGT"), rng.randint(shortest, longest + 1))) for _ in range(n)]


def patients(n=45, seed=0):
    """Return columns of numbers, categories and sequences, and a score that needs all three."""
    rng = np.random.RandomState(seed)
    has_motif = rng.rand(n) < 0.5
    columns = {
        "age": rng.randint(30, 80, n),
        "stage": rng.choice(["I", "II", "III"], n).tolist(),
        "rna_1": rng.randn(n),
        "rna_2": rng.randn(n),
        "read": [
            s[:5] + "TATAAT" + s[11:] if m else s
            for s, m in zip(dna(n, rng), has_motif, strict=True)
        ],
    }
    is_late = np.array(columns["stage"]) == "III"
    return columns, columns["rna_1"] + 1.5 * is_late + 2 * has_motif + 0.2 * rng.randn(n)


def patient_kernels():
    return [
        Gaussian(0.01, columns="age", view="clinical"),
        Delta(columns="stage", view="clinical"),
        Gaussian(0.3, columns=["rna_1", "rna_2"], view="rna"),
        Laplacian(0.5, columns=["rna_1", "rna_2"], view="rna"),
        Spectrum(3, columns="read"),
        WeightedDegree(4, columns="read"),
    ]
